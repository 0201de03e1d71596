"""This package reads CSV, TSV and their kin, as people really save them.

`csv_reader` drives the rest. Once for a file, `header` finds the header and the separator, and
`locale` the decimal mark and the order of dates. Then for each block of lines, `splitter` cuts it
into cells, `row_checks` rejects or repairs odd rows, and the cells are read as plain numbers or,
failing that, by `locale_parser`.
"""
