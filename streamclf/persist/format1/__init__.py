"""The migration of format 1, and the only code that knows its layout and names.

Each module turns one component's arrays into the first version of that component's `State`. It
spells out every name and constant and imports no component, so it never has to change: from there
on, a component converts its own older versions.
"""
