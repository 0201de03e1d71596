from contextlib import contextmanager

from streamclf.config import Config


@contextmanager
def changed_defaults(name, **defaults):
    """Give one section of the settings other defaults, as a later release might."""
    section = type(Config.model_fields[name].default)

    def install(values):
        for key, value in values.items():
            section.model_fields[key].default = value
        section.model_rebuild(force=True)
        Config.model_fields[name].default = section()
        Config.model_rebuild(force=True)
        assert values.items() <= dict(getattr(Config(), name)).items()

    before = {key: section.model_fields[key].default for key in defaults}
    install(defaults)
    try:
        yield
    finally:
        install(before)
