"""The label join: events wait here until they meet their labels."""
