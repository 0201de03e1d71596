"""Saved state: the container, the state schema, the journal, and the migration of format 1."""
