"""Whether a retry without a key belongs to an identical request."""

from datetime import timedelta

import pytest

from agentsite.api.openai import connections
from agentsite.api.openai.retries import Attempt, repeated
from agentsite.turns import actions

pytestmark = pytest.mark.embedded_only


def test_a_retry_gets_an_earlier_answer_only_if_it_is_owed_and_its_timing_fits(bank, owner):
    earlier = actions.own_session(owner, bank.session(owner, "say hello").pk)

    def verdict(seconds_later, timeout):
        earlier.created_at = earlier.updated_at = earlier.now - timedelta(seconds=seconds_later)
        try:
            return bool(repeated(Attempt.model_construct(retries=1, read_timeout=timeout), [earlier]))
        except actions.Conflict:
            return "unsure"

    assert [verdict(seconds, "600") for seconds in (1, 601, 800)] == ["unsure", "unsure", False]
    connections.owe_answer(earlier.pk)
    assert [verdict(seconds, "600") for seconds in (1, 60, 601, 700, 800)] == [
        True,
        "unsure",
        True,
        "unsure",
        False,
    ]
    assert [verdict(seconds, "NOT_GIVEN") for seconds in (1, 800, 4000)] == [True, "unsure", False]
    bank.stop_worker()
    actions.send(owner, earlier.pk, "say more")
    assert verdict(4000, "") is True
