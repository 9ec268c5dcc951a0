"""Builds the project of docs/authoring.md from that page, and takes it through the page's commands."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.docs import DOCS
from tests.support.environment import ROOT
from tests.support.provider import FakeProvider
from tests.support.waiting import wait_until

PAGE = (DOCS / "authoring.md").read_text()
SESSION = "/api/apps/depot/users/owner/sessions/s1"


def arguments_of(start):
    [line] = re.findall(rf"^{start}.*", PAGE, re.MULTILINE)
    return line.split()[1:]


@pytest.mark.embedded_only
def test_the_project(make_site):
    with FakeProvider() as provider:
        variables = dict(each.split("=") for each in arguments_of("export "))
        variables["PYTHONPATH"] += f"{os.pathsep}{ROOT}"  # in place of installing agentsite
        site = make_site(start=False, provider_url=provider.base_url, env=variables)
        site.env.pop("AGENTSITE_ENV_FILE", None)
        files = re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)
        assert len(files) == PAGE.count("```python") + 1  # and .env
        for name, text in files:
            (site.folder / name).parent.mkdir(exist_ok=True)
            (site.folder / name).write_text(text)

        site.command(*arguments_of("agentsite makemigrations"))
        command = [sys.executable, "-m", "pytest", *arguments_of("pytest ")]
        tests = subprocess.run(command, cwd=site.folder, env=site.env, capture_output=True, text=True)
        assert "1 passed" in tests.stdout, tests.stdout + tests.stderr

        site.processes[0].arguments += arguments_of("agentsite up")[1:]
        api, operator = site.start().api(), site.api("operator")
        api.post(SESSION).raise_for_status()
        api.post(f"{SESSION}/messages", json={"text": 'call reorder {"name": "lamp"}'}).raise_for_status()
        [approval] = wait_until(lambda: operator.get("/api/approvals").json())

        check = arguments_of("agentsite check")
        assert "Unfinished turns checked: 1." in site.command(*check).stdout
        refused = site.command(*check, check=False, env={"SUPPLIED_ITEMS": "lamp"})
        assert (refused.returncode, refused.stdout.splitlines()[-1].replace("owner", "ann") in PAGE) == (
            1,
            True,
        )

        operator.post(f"/api/approvals/{approval['id']}", json={"decision": "approve"}).raise_for_status()
        wait_until(lambda: api.get(f"{SESSION}/status").json()["state"] == "idle")
        exported = api.get(f"{SESSION}/export").text
        assert "Ordered." in exported
    (site.folder / "session.json").write_text(exported)
    assert "No difference." in site.command(*arguments_of("agentsite replay")).stdout
