"""Raw mail: parsing messages, and reading mailboxes."""
