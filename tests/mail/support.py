"""This helper writes small raw messages."""


def message_with(text, subject="hello", extra=""):
    """Give a message whose headers end with the lines of `extra`."""
    return f"From: a@example.org\nSubject: {subject}\n{extra}\n{text}\n".encode()
