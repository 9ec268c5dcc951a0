"""The test app "bank", in `agents/`. Its model, the fake provider, obeys messages such as `call pay`."""

import json
from pathlib import Path

AGENTS_DIR = Path(__file__).parent / "agents"


class Effects:
    """The tools' own record of their runs, kept outside the database."""

    def __init__(self, data_dir):
        self._folder = data_dir

    def runs(self, tool=None):
        file = self._folder / "effects"
        runs = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return [run for run in runs if tool in (None, run["tool"])]

    def args(self, tool):
        return [run["args"] for run in self.runs(tool)]

    def open(self, gate):
        (self._folder / f"gate-{gate}").touch()
