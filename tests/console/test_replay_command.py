"""The exit status of `agentsite replay`, for sessions that a real worker ran."""

import socket
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from agentsite.catalog import building
from tests.console.steps import decide, page_of, signed_in, waiting


@pytest.fixture
def replay(bank, staff, tmp_path):
    def replay(session):
        """The exit status, and what was printed."""
        file, output, runs = tmp_path / "session.json", StringIO(), bank.effects.runs()
        file.write_bytes(signed_in(staff).get(page_of(session, "export/")).content)
        try:
            call_command("replay", str(file), stdout=output)
        except CommandError as error:
            return error.returncode, output.getvalue() + str(error)
        finally:
            assert bank.effects.runs() == runs
        return 0, output.getvalue()

    return replay


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_a_removed_approval_is_a_difference(bank, owner, operator, replay, monkeypatch, decision):
    session, approval = waiting(bank, owner)
    decide(operator, approval, decision)
    bank.settle(session)
    assert replay(session) == (0, "Turn 1: same\nNo difference.\n")

    [pay] = [tool for tool in building.build(session.app).agent.tools if tool.name == "pay"]
    monkeypatch.setattr(pay, "approval", None)
    status, output = replay(session)
    assert (status, "approval by 'operators'" in output, "no approval" in output) == (1, True, True)


def test_an_unreachable_provider_is_no_verdict(bank, owner, replay, settings):
    session = bank.session(owner, "hello")
    with socket.socket() as closed:  # bound, so that nobody else gets the port, but not listening
        closed.bind(("127.0.0.1", 0))
        settings.OPENAI_BASE_URL = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        status, output = replay(session)
    assert (status, "Turn 1 could not be run again" in output) == (2, True)


def test_two_state_changes_in_one_reply_are_the_same_again(bank, owner, replay):
    keep = 'call keep {{"key": "{}", "value": "Marker"}}'
    session = bank.session(owner, f"{keep.format('user_name')}; {keep.format('b')}")
    assert [len(event.function_calls) for event in bank.events(session) if event.function_calls] == [2]
    assert replay(session) == (0, "Turn 1: same\nNo difference.\n")


def test_two_appends_in_one_reply_are_the_same_again(till, owner, replay):
    session = till.session(owner, 'call add {"item": "a"}; call add {"item": "b"}', app="till")
    assert [result.response for result in till.results(session)] == [["a"], ["a", "b"]]
    assert replay(session) == (0, "Turn 1: same\nNo difference.\n")


def test_settled_state_is_replayed_from_where_it_was_stored(till, owner, operator, replay):
    session = till.session(owner, "call charge {}", app="till")
    decide(operator, till.pending(session)[0], "happened")
    till.say(session, "hello")
    assert replay(session)[0] == 0
    charged = ["so far: 1." in request.instruction for request in till.provider.requests]
    assert charged == [False, False, True] * 2
