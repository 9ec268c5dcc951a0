import pytest

from tests.reliability.conversation import Conversation
from tests.support.provider import call, calls, cut, http_error

ATTEMPTS = 4


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (http_error(429, "Slow down.", retry_after=0), "Slow down"),
        (http_error(503, "Overloaded."), "Overloaded"),
        (cut("Resu"), "dropped the connection"),
    ],
    ids=["429", "503", "cut"],
)
def test_a_lasting_fault_fails_the_turn_and_retry_repeats_no_tool(site, provider, effects, fault, cause):
    provider.script(calls(call("write", {"label": "a"})), *[fault] * ATTEMPTS)
    conversation = Conversation(site, 'call write {"label": "a"}')
    conversation.wait_for("idle")

    error = conversation.events()[-1].error
    assert (error.kind, len(provider.requests)) == ("provider", 1 + ATTEMPTS)
    assert cause in error.message
    assert f"tried {ATTEMPTS} times" in error.message

    conversation.post("retry")
    conversation.wait_for("idle")
    assert (conversation.texts()[1:], len(effects.runs())) == (["Results: wrote a"], 1)
    conversation.check_answers_hello()


def test_passing_faults_leave_no_trace_in_the_log(site, provider):
    provider.script(cut("one"), http_error(500), http_error(429, retry_after=0))
    conversation = Conversation(site, "say one two")
    conversation.wait_for("idle")
    assert [event.text for event in conversation.events()] == ["say one two", "one two"]
