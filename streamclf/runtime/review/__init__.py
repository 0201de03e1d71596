"""What a moderator asks of a service: which events to label next, and what became of one.

`queue` holds the candidates, `ranking` and `near_copies` make a shortlist, `coverage` or
`cold_start` orders its head, and `inquiries` answers.
"""
