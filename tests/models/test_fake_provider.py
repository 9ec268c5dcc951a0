"""Other tests lean on the fake provider's strictness, so each of its checks must be able to fail."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.provider import GREETING, Gate, say


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture
def post(provider, client):
    def post(*messages):
        return client.post(
            f"{provider.base_url}/chat/completions", content=json.dumps({"messages": messages})
        )

    return post


def user(text):
    return {"role": "user", "content": text}


def asks(*ids, arguments="{}"):
    tool_calls = [{"id": id, "function": {"name": "f", "arguments": arguments}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def result(id, text="ok"):
    return {"role": "tool", "tool_call_id": id, "content": text}


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ([asks("a")], "no result"),
        ([asks("a", "b"), result("a"), user("hi"), result("b")], "b has no result"),
        ([asks("a"), result("a"), result("a")], "second"),
        ([result("a")], "never made"),
        ([asks("a"), result("a"), asks("a"), result("a")], "repeated"),
        ([asks("a", arguments='{"n": '), result("a")], "not a JSON object"),
        ([asks("a", arguments='{"n": NaN}'), result("a")], "not a JSON object"),
        ([{"role": "assistant", "content": ""}], "empty"),
        ([user("\ud83d")], "surrogate"),
        ([user("x" * 4000)], "maximum context length is 500"),
    ],
)
def test_refuses(provider, post, history, cause):
    provider.window = 500
    assert post(user("hi"), *history).status_code == 400
    [refusal] = provider.refusals
    assert cause in refusal


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([user("hello 😀")], GREETING),
        ([user("say one  two")], "one  two"),
        ([user("count 3 0.001")], "1 2 3"),
        ([user('call a {"x": "; call"}; call b')], [("a", '{"x": "; call"}'), ("b", "{}")]),
        ([user('call a {"x": ')], [("a", '{"x":')]),
        ([user("call a; call b"), asks("a", "b"), result("a", "1"), result("b", "2")], "Results: 1; 2"),
        ([user("call a then call b"), asks("a"), result("a")], [("b", "{}")]),
        ([user("call a then count 2"), asks("a"), result("a")], "1 2"),
    ],
)
def test_obeys_the_last_user_message(post, history, expected):
    message = post(*history).json()["choices"][0]["message"]
    assert (message["content"] or [tuple(c["function"].values()) for c in message["tool_calls"]]) == expected


def test_a_gate_outlives_a_client_that_leaves(provider, client, post):
    gate = Gate()
    provider.respond = lambda request: say("late", gate=gate)
    body = {"messages": [user("hi")], "stream": True}
    with client.stream("POST", f"{provider.base_url}/chat/completions", json=body):
        assert gate.reached.wait(30)
    provider.wait_until(lambda: provider.hang_ups == [body])
    gate.release()
    assert "late" in post(user("hi")).text


def test_runs_as_a_process(client):
    command = [sys.executable, "-m", "tests.support.provider"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]
    ) as process:
        try:
            assert client.get(process.stdout.readline().strip() + "/models").json()["data"][0]["id"] == "fake"
        finally:
            process.terminate()
    assert process.returncode == 0
