"""Prequential scores."""
