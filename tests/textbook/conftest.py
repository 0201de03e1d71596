import pytest

from streamclf.cli.main import main


@pytest.fixture
def command(capfd):
    """Runs the command line in this process, and returns its standard output and error."""

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capfd.readouterr()

    return run
