"""The encoder, which turns cells into what models read: numbers, category codes and tokens."""
