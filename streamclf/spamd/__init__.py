"""SpamAssassin's protocol, so that `spamc`, Exim and the milters can call the service.

`listener` takes connections, `protocol` reads and writes messages, `commands` asks the service, and
`markup` gives its answer in SpamAssassin's terms.
"""
