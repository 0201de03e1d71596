"""These settings say how texts are understood."""

from pydantic import Field

from streamclf.config.section import Section


class TextConfig(Section):
    """These are the `text.*` settings."""

    encoder: str | None = Field(None, min_length=1)
    """A sentence encoder in the ONNX format: its name on the model hub, or its folder."""
