"""This package is the command line. `main` lists the commands, and each has a module of its name.

The other modules hold what commands share: `arguments` declares the options for reading files,
`reporting` and `logs` write to standard error, and `summary` and `description` print tables
through `printer`.
"""
