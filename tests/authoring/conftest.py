"""An agents folder that a test edits, served by the bank's worker and provider."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from agentsite.catalog import discovery, from_code


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, name, source):
        (self.path / f"{name}.py").write_text(source)
        discovery.sync_apps()

    def edit(self, name, old, new):
        """As a new process would see it. No row changes, so the worker keeps the code that it has built."""
        file = self.path / f"{name}.py"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
        from_code.read_again()


@pytest.fixture
def folder(bank, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # edits come within a second
    settings.AGENTSITE_AGENTS_DIR = tmp_path / "agents"
    settings.AGENTSITE_AGENTS_DIR.mkdir()
    return Folder(settings.AGENTSITE_AGENTS_DIR)


@pytest.fixture
def command(bank):
    def command(*arguments):
        """The exit status, and what was printed. No tool may run."""
        output, runs = StringIO(), bank.effects.runs()
        try:
            call_command(*map(str, arguments), stdout=output)
        except CommandError as error:
            return error.returncode, output.getvalue() + str(error)
        finally:
            assert bank.effects.runs() == runs
        return 0, output.getvalue()

    return command
