"""Records as columnar batches of named cells, whatever they were read from."""
