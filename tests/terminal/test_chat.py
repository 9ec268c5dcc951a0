import signal
import subprocess

import pytest

from tests.support.bank import Effects

pytestmark = pytest.mark.embedded_only


@pytest.fixture
def site(make_bank):
    return make_bank(start=False)


def chat(site):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(
        [*site.program, "chat", "bank"], env=site.env, cwd=site.folder, text=True, **pipes
    )


def test_the_person_at_the_keyboard_decides_and_answers(site):
    typed = [
        *('call pay {"amount": 1}', "maybe", "y"),
        *('call pay {"amount": 2}', "no, too much"),
        *('call pay {"amount": 3}', '{"amount": "many"}', '{"amount": 4}'),
        *('call ask {"question": "Which?"}', "blue"),
        "say \x1b[2Jgone",
    ]

    with chat(site) as process:
        output, _ = process.communicate("\n".join(typed) + "\n")

    assert process.returncode == 0, output
    assert [args["amount"] for args in Effects(site.data_dir).args("pay")] == [1, 4]
    for expected in ("Answer y or n", "teller: Results: paid 1\n", "too much", "teller asks: Which?", "blue"):
        assert expected in output
    assert '→ pay {"amount":4,"to":"shop"} (edited)' in output
    assert r"teller: \x1b[2Jgone" in output


def test_text_streams_and_ctrl_c_stops_only_the_turn(site):
    with chat(site) as process:
        print("stall thinking", file=process.stdin, flush=True)
        shown = ""
        while not shown.endswith("teller: thinking"):
            shown += process.stdout.read(1) or pytest.fail(shown)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate("say again\n")

    assert "(stopped)" in output
    assert "teller: again" in output


def test_an_unknown_app_is_one_line(site):
    result = site.command("chat", "nope", check=False)

    assert result.returncode == 1
    assert "There is no app 'nope'. The apps are:" in result.stderr


def test_it_leaves_the_apps_of_a_running_site_alone(site):
    apps = "SELECT name, error, revision FROM catalog_app ORDER BY name"
    before = site.start().query(apps)
    del site.env["AGENTSITE_AGENTS_DIR"]

    assert "There is no app 'bank'" in site.command("chat", "bank", check=False).stderr
    assert site.query(apps) == before
