import os
import shutil
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.environment import ROOT


def test_start_installs_only_what_changed_and_goes_on_without_the_local_model(tmp_path):
    checkout = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    (checkout / "manage.py").write_text("import sys; print(sys.prefix, sys.argv[1:])")
    (checkout / "requirements").mkdir()
    (checkout / "requirements/base.txt").write_text("pip\n")
    (checkout / "requirements/local.txt").write_text("./missing.whl\n")

    def start():
        env = os.environ | {"PYTHON": sys.executable, "PIP_NO_INDEX": "1"}
        command = [checkout / "scripts/start", "--host", "two words"]
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.stdout == f"{checkout}/.venv-start ['up', '--host', 'two words']\n", result.stderr
        return result.stderr

    assert "without the built-in model" in start()
    (checkout / "requirements/local.txt").write_text("pip\n")
    assert start() == "Installing requirements/local.txt. This is done once.\n"


def test_the_pins_satisfy_the_project_and_hold_no_addresses():
    """If this fails, run scripts/lock."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extra, needs in {"base": project["dependencies"], **project["optional-dependencies"]}.items():
        files = ("base", "dev" if extra == "otel" else extra)
        text = "".join((ROOT / f"requirements/{name}.txt").read_text() for name in files)
        assert "://" not in text
        pins = {pin.name: next(iter(pin.specifier)).version for pin in map(Requirement, text.splitlines())}
        for need in map(Requirement, needs):
            if need.name != project["name"]:
                assert need.specifier.contains(pins[canonicalize_name(need.name)], prereleases=True), need
