"""This package reads tables and mailboxes as a stream of records, and runs it through an engine.

A `Source` unpacks a file, and the reader that `formats` picks turns it into `Chunk`s. `FileStream`
strings the files together, and may shuffle their records or delay their labels. `runner` takes the
chunks through an engine, and `outputs` guards the files that the results go to.
"""
