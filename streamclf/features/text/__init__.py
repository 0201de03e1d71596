"""Texts become tokens: `folding` normalises characters, and `scanner` hashes words.

On the way `disguises` finds the plain word behind a disguised one, by the tables of `lookalikes`.
"""
