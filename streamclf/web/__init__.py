"""This package serves the HTTP API and the dashboard, and draws the report of a replay.

`server` runs `app`, where each request passes the `guard`. A POST of records then goes to `ingest`,
which `batcher` merges with others for the service. Every GET goes to `views`.
"""
