"""What users are shown when they make a mistake."""


class UserError(Exception):
    """A mistake that the user can mend. The message is one line: the cause, then the cure."""


def printable(text: str) -> str:
    """Text that cannot break a line or steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
