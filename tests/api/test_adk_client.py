import json
import subprocess
from pathlib import Path

import pytest

from tests.support.adk_env import adk_env, adk_server

HERE = Path(__file__).parent


def program_output(base_url, token):
    command = [adk_env() / "bin/python", HERE / "adk_program.py", base_url, token]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.embedded_only
@pytest.mark.timeout(400)  # the first run installs ADK
def test_a_program_for_adk_sees_the_same_on_both_servers(site, model, effects, tmp_path):
    stores = ("--session_service_uri", "memory://", "--artifact_service_uri", "memory://")
    env = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "test-key"}
    with adk_server(HERE / "adk_agents", *stores, log_file=tmp_path / "adk.log", env=env) as (url, _):
        theirs = program_output(url, "none")

    ours = program_output(f"{site.url}/api", site.tokens["owner"])

    assert ours == theirs
    assert ours["confirmed"][-1]["text"] == "paid"
    assert effects.args("confirm_pay").count({"amount": 401, "to": "shop"}) == 1
