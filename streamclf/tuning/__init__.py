"""Comparing settings of the textbook models on a sample of labelled events."""
