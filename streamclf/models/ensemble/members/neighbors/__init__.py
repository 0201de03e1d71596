"""The nearest-neighbour member, with the encoding of values that it learns for all members."""
