"""Gradient-boosted trees, fitted in the background to a sample of the labelled examples."""
