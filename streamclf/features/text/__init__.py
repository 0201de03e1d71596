"""Texts become tokens in two steps: `folding` normalises characters, and `scanner` hashes words."""
