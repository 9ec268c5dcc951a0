"""Sessions that change one `app:` key at the same moment."""

from agentsite.ledger import models as rows
from agentsite.turns import actions
from tests.support.users import create_user
from tests.support.waiting import wait_until


def at_once(till, messages):
    """Each call has read the state before any may write it."""
    sessions = [till.session(create_user(f"user{n}"), app="till") for n in range(len(messages))]
    for session, message in zip(sessions, messages, strict=True):
        actions.send(session.user, session.pk, message)
    wait_until(lambda: len(till.effects.runs()) == len(messages))
    till.effects.open("g")
    assert {till.settle(session) for session in sessions} == {"idle"}
    assert {session.turn_status for session in sessions} == {"finished"}
    assert len(till.effects.runs()) == len(messages)
    return [result.response for session in sessions for result in till.results(session)]


def test_four_appends_keep_four_items(till):
    at_once(till, [f'call add {{"item": "{item}", "gate": "g"}}' for item in "abcd"])
    assert sorted(rows.SharedState.objects.get(key="app:items").value) == list("abcd")


def test_four_updates_give_four_values(till):
    assert sorted(at_once(till, ['call take_number {"gate": "g"}'] * 4)) == [1, 2, 3, 4]
    assert rows.SharedState.objects.get(key="app:number").value == 4
