"""Cells to what models read: numbers, category codes and token hashes."""
