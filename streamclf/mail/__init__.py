"""This package parses raw messages, edits their headers, and reads mailboxes."""
