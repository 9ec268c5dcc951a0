"""A turn that waits for a person outlives every process."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from celery import Celery

from tests.reliability.conversation import Conversation
from tests.support.provider import Request, default_reply

AGENT_PATHS = {
    "nested": ["root", "middle", "payer"],
    "transfer": ["root", "payer"],
    "sequential": ["root", "payer"],
    "parallel": ["root", "payer"],
    "loop": ["root", "payer"],
}


def obey_instruction(request):
    """An agent makes the call in its instruction, once. One that has none obeys the user."""
    if not request.instruction.startswith("call"):
        return default_reply(request)
    if request.user_text == "hello" or any(message["role"] == "tool" for message in request["messages"]):
        return default_reply(Request(messages=[{"role": "user", "content": "hello"}]))
    return default_reply(Request(messages=[{"role": "user", "content": request.instruction}]))


def test_approvals_outlive_a_deploy(site, provider, effects):
    provider.respond = obey_instruction
    mixed = Conversation(site, 'call write {"label": "free"}; call pay {"amount": 1}')
    outdated = Conversation(site, 'call transfer {"amount": 2}')
    teams = {app: Conversation(site, f"Pay as a {app} team.", app=app) for app in AGENT_PATHS}
    everyone = [mixed, outdated, *teams.values()]
    for conversation in everyone:
        conversation.wait_for("waiting")
    assert effects.runs("pay") == []

    effects.open("deploy")  # which gives `transfer` another parameter
    for worker in site.workers:
        worker.kill()
    site.start()
    for conversation in everyone:
        [approval] = conversation.approvals()
        conversation.decide(approval, "approve")
    for conversation in everyone:
        conversation.wait_for("idle")

    assert mixed.texts()[-1] == "Results: wrote free; paid 1"
    assert "parameters changed" in outdated.results()[0].text
    assert (outdated.statuses(), effects.runs("transfer")) == (["not_run"], [])
    assert sorted(args["to"] for args in effects.args("pay")) == sorted(["shop", *AGENT_PATHS])
    assert sorted(args["label"] for args in effects.args("write")) == ["filed", "filed", "filed", "free"]
    for app, team in teams.items():
        [(path,)] = site.query("SELECT run_path FROM ledger_approval WHERE session_id = %s", team.pk)
        assert json.loads(path) == AGENT_PATHS[app]
    replies = [event for conversation in everyone for event in conversation.events() if event.model_call]
    assert len(provider.requests) == len(replies)
    for conversation in everyone:
        conversation.check_answers_hello()


@pytest.mark.production_only
def test_of_two_decisions_at_once_one_wins_and_doubled_tasks_run_it_once(site, effects):
    conversation = Conversation(site, 'call pay {"amount": 1}')
    conversation.wait_for("waiting")
    [approval] = conversation.approvals()
    deciders = {"operator": site.api("operator", web=0), "administrator": site.api("administrator", web=1)}

    with Celery(broker=site.redis.url(), set_as_current=False) as celery, ThreadPoolExecutor() as threads:

        def approve(client):
            response = client.post(f"/api/approvals/{approval['id']}", json={"decision": "approve"})
            for _ in range(5):
                celery.send_task("agentsite.run_session", [conversation.pk])
            return response

        responses = dict(zip(deciders, threads.map(approve, deciders.values()), strict=True))
    conversation.wait_for("idle")

    winner, loser = sorted(responses, key=lambda name: responses[name].status_code)
    assert (responses[winner].status_code, responses[loser].status_code) == (200, 409)
    assert f"{winner} has already decided" in responses[loser].text
    assert (len(effects.runs("pay")), conversation.statuses()) == (1, ["ok"])
    conversation.check_answers_hello()
