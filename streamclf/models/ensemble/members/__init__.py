"""The ensemble's members. `interface` says what one is."""
