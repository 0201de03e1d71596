"""The two numbers that say who can read what."""

from streamclf.errors import UserError

FORMAT = 2
"""How snapshots, journal entries and replicated examples are laid out."""

REVISION = 2
"""How the engine computes. It rises with every release whose answers to some input differ.

Two revisions that replay one journal build two models. So entries and replicated examples carry
their revision, a worker refuses those of a later one, and after replaying those of an earlier one
it takes a snapshot before it goes on.
"""


class NewerReleaseError(UserError):
    """A later release wrote this. It is not damaged, and trying again cannot help."""


def refuse_newer(subject: str, format_: int = FORMAT, revision: int = REVISION) -> None:
    """Raise `NewerReleaseError` if `subject` has a later format or revision than this release."""
    for name, theirs, ours in (("format", format_, FORMAT), ("revision", revision, REVISION)):
        if theirs > ours:
            raise NewerReleaseError(
                f"{subject} has {name} {theirs} and this release has {ours}; upgrade streamclf"
            )
