"""Numbers are parsed in three tiers, each slower and more tolerant than the one before.

1. `plain` reads the short decimals of a table, eight digits at a time.
2. `digits` reads any number in a program's notation, and writes numbers too. Both run in kernels.
3. `localized` reads what people write, such as "(1.234,50 €)", with Arrow's string functions.

`decimal_mark` tells from a sample whether a point or a comma is the decimal mark. This module
imports none of them, so that Arrow is loaded only for the files that need it.
"""
