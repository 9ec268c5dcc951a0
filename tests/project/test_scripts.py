import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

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


PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LINUX = {"sys_platform": "linux", "platform_machine": "x86_64", "python_full_version": "3.11.9"}
INTEL_MAC = LINUX | {"sys_platform": "darwin"}


def applying(lines, platform):
    return [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate(platform)]


def pins_in(names, platform):
    text = "".join((ROOT / f"requirements/{name}.txt").read_text() for name in names)
    assert "://" not in text
    return {
        pin.name: Version(next(iter(pin.specifier)).version) for pin in applying(text.splitlines(), platform)
    }


@pytest.mark.parametrize("platform", [LINUX, INTEL_MAC], ids=["linux", "intel-mac"])
def test_the_pins_satisfy_the_project_and_hold_no_addresses(platform):
    """If this fails, run scripts/lock."""
    for extra, needs in {"base": PROJECT["dependencies"], **PROJECT["optional-dependencies"]}.items():
        pins = pins_in(["base", "dev" if extra == "otel" else extra], platform)
        for need in applying(needs, platform):
            if need.name != PROJECT["name"]:
                assert need.specifier.contains(pins[canonicalize_name(need.name)], prereleases=True), need


def test_the_lowest_pins_are_the_lower_bounds():
    """If this fails, run scripts/lock. If it still fails, another package needs more: raise the bound."""
    pins = pins_in(["lowest"], LINUX)
    for need in applying(PROJECT["dependencies"], LINUX):
        bounds = [Version(each.version) for each in need.specifier if each.operator == ">="]
        assert bounds == [pins[canonicalize_name(need.name)]], need
