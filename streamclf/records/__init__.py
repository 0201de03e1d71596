"""Records become batches of named cells, whatever they were read from."""
