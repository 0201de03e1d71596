"""Reading and writing numbers."""
