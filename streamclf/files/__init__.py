"""Tables and mailboxes as streams."""
