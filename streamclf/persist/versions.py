"""The two numbers that say who can read what."""

FORMAT = 2
"""How snapshots, journal entries and replicated examples are laid out."""

REVISION = 2
"""How the engine computes. It rises with every release whose answers to some input differ.

Two revisions that replay one journal build two models. So entries and replicated examples carry
their revision, a worker refuses those of a later one, and after replaying those of an earlier one
it takes a snapshot before it goes on.
"""
