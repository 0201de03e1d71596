"""Features that an event gains from its keys' past, from its times, and from its codes.

`survey` finds the fields to watch, `key_table` remembers each key's past, and `derivation` adds the
features of `catalogue` to an event. A model sees only those that have passed their `trials`, and
`wording` says what they mean. The `Deriver` owns all of it.
"""
