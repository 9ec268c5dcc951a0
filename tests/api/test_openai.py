"""The OpenAI-style endpoint, through OpenAI's own SDK."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import httpx2
import openai
import pytest

from agentsite.api.openai.replies import RESTARTED, _Paragraphs
from tests.api.client import Session
from tests.support.provider import Gate, call, calls, cut, say
from tests.support.waiting import wait_until


@pytest.fixture
def connect(site, model):
    model.reset()
    clients = []

    def connect(key=site.tokens["owner"], **options):
        options["_strict_response_validation"] = True
        clients.append(openai.OpenAI(base_url=f"{site.url}/api/v1", api_key=key, **options))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def client(connect):
    return connect()


def ask(client, content, *, history=(), **fields):
    messages = [*history, {"role": "user", "content": content}]
    return client.chat.completions.create(**{"model": "bank", "messages": messages} | fields)


def text_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def test_apps_are_models(client):
    assert "bank" in [each.id for each in client.models.list()]
    assert client.models.retrieve("bank").id == "bank"


def test_a_request_is_a_session_and_its_usage_covers_the_turn(client, model, api):
    model.script(calls(call("look", {"label": "x"}), usage=(10, 1)), say("Done.", usage=(20, 2)))
    history = [{"role": "system", "content": "Obey."}, {"role": "assistant", "content": "Yes."}]

    reply = ask(client, "Look.", history=history, temperature=0)

    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Done.", "stop")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (30, 3)
    assert [each["role"] for each in model.requests[0]["messages"]] == ["system", "user", "assistant", "user"]
    assert Session(api, existing=reply.agentsite["session_id"]).texts() == ["Obey.", "Yes.", "Look.", "Done."]


def test_a_front_ends_conversation_is_read_as_text(client, api):
    messages = [
        {
            "role": "user",
            "content": [{"type": "text", "text": "Pay."}, {"type": "file", "file": {"file_id": "f"}}],
        },
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": {"name": "pay"}}]},
        {"role": "tool", "tool_call_id": "c", "content": "approved"},
        {"role": "assistant", "content": [{"type": "thinking"}, {"type": "text", "text": "Paid."}]},
        {"role": "user", "content": "say fine"},
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": ""},
    ]

    reply = client.chat.completions.create(model="bank", messages=messages)

    session = Session(api, existing=reply.agentsite["session_id"])
    assert session.texts() == ["Pay.", "Paid.", "Be brief.", "say fine", "fine"]
    assert "approved" not in str(session.get())


def test_text_streams_before_the_reply_ends(client, model):
    model.script(say("one", " two", silent_after=1, gate=(gate := Gate()), finish_reason="length"))

    with ask(client, "hi", stream=True, stream_options={"include_usage": True}) as stream:
        assert text_of([next(stream), next(stream)]) == "one"
        gate.release()
        *chunks, usage = stream

    assert (text_of(chunks), chunks[-1].choices[0].finish_reason) == (" two", "length")
    assert usage.usage.total_tokens > 0


def test_a_streamed_reply_that_starts_again_says_so(client, model):
    model.script(cut("wrong", " start", delay=0.3), say("right"))

    assert text_of(ask(client, "hi", stream=True)).split("\n\n")[1:] == [RESTARTED, "right"]


def test_parallel_replies_do_not_interleave():
    text = _Paragraphs()
    steps = [text.add("a", "a1"), text.add("b", "b1"), text.add("c", "c1"), text.close("b", "b1 b2")]
    steps += [text.add("a", " a2"), text.close("a", "a1 a2"), text.add("c", " c2"), text.close("c", "c1 c2")]

    assert "".join(piece for step in steps for piece in step) == "a1 a2\n\nb1 b2\n\nc1 c2"


def test_a_turn_that_waits_says_so_and_its_key_gets_the_answer_later(client, site, effects):
    request = {"content": 'call pay {"amount": 601}', "extra_headers": {"Idempotency-Key": "pay 601"}}
    reply = ask(client, **request)
    [approval] = reply.agentsite["waiting_for"]

    expected = f"The turn waits for an operator to approve pay. Follow it at {reply.agentsite['url']}"
    assert (reply.choices[0].message.content, reply.agentsite["state"]) == (expected, "waiting")
    assert site.client("owner").get(reply.agentsite["url"]).status_code == 200

    site.api("operator").post(f"/api/approvals/{approval['id']}", json={"decision": "approve"})

    assert ask(client, **request).choices[0].message.content == "Results: paid 601"
    assert effects.args("pay").count({"amount": 601, "to": "shop"}) == 1
    with pytest.raises(openai.ConflictError, match="other messages"):
        ask(client, **request | {"content": "hello"})


def test_the_sdks_retry_gets_the_turn_that_it_gave_up_on(connect, effects):
    def open_the_gate(request):
        if request.headers["X-Stainless-Retry-Count"] != "0":
            effects.open("timeout")

    client = connect(http_client=httpx2.Client(event_hooks={"request": [open_the_gate]}), max_retries=5)

    reply = ask(client, 'call slow_write {"gate": "timeout"}', timeout=2)

    assert "passed" in reply.choices[0].message.content
    assert effects.args("slow_write").count({"gate": "timeout"}) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_repeat_whose_first_attempt_is_lost_does_not_get_the_earlier_answer(connect, effects, stream):
    def lose_the_first_attempt(request):
        if request.headers["X-Stainless-Retry-Count"] == "0":
            raise httpx2.ConnectError("The connection was refused.")

    unlucky = connect(http_client=httpx2.Client(event_hooks={"request": [lose_the_first_attempt]}))
    label = {"label": f"twice {stream}"}
    message = f"call write {json.dumps(label)}"
    first = ask(connect(), message, stream=stream)
    session = (list(first)[-1] if stream else first).agentsite["session_id"]

    with pytest.raises(openai.ConflictError, match=f"started nothing.*{session}"):
        ask(unlucky, message, stream=stream)

    assert effects.args("write").count(label) == 1


def test_with_a_key_a_reply_that_was_lost_is_given_again(connect, effects):
    def lose_the_first_reply(response):
        if response.request.headers["X-Stainless-Retry-Count"] == "0":
            raise httpx2.ReadError("The connection dropped.")

    client = connect(http_client=httpx2.Client(event_hooks={"response": [lose_the_first_reply]}))

    reply = ask(client, 'call write {"label": "retried"}', extra_headers={"Idempotency-Key": "lost"})

    assert reply.choices[0].message.content == "Results: wrote retried"
    assert effects.args("write").count({"label": "retried"}) == 1


def test_a_client_is_gone_after_its_timeout_though_a_proxy_stays(site, effects):
    api, label = site.api(), {"gate": "proxy"}
    body = {"model": "bank", "messages": [{"role": "user", "content": 'call slow_write {"gate": "proxy"}'}]}

    def attempt(count):
        headers = {"X-Stainless-Retry-Count": str(count), "X-Stainless-Read-Timeout": "0.000001"}
        return api.post("/api/v1/chat/completions", json=body, headers=headers)

    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(attempt, 0)
        wait_until(lambda: label in effects.args("slow_write"))
        effects.open("proxy")
        held.result()

    assert attempt(1).headers["Idempotent-Replayed"] == "true"
    assert effects.args("slow_write").count(label) == 1


def test_a_retry_repeats_no_request_that_differs_in_any_way(client):
    first = ask(client, "say alike")

    assert (
        ask(client, "say alike", user="other", extra_headers={"X-Stainless-Retry-Count": "1"}).id != first.id
    )


def retry(client, content):
    messages, count = [{"role": "user", "content": content}], {"X-Stainless-Retry-Count": "1"}
    return client.chat.completions.with_raw_response.create(
        model="bank", messages=messages, extra_headers=count
    )


def test_identical_requests_whose_first_attempts_never_arrived_each_get_a_turn(client):
    replies = [retry(client, "say unheard") for _ in range(2)]
    assert replies[0].parse().id != replies[1].parse().id
    assert not any("Idempotent-Replayed" in reply.headers for reply in replies)


def test_a_retry_gets_no_turn_whose_client_is_still_there_but_one_whose_client_left(site, effects):
    api, label = site.api(), {"gate": "retry"}
    body = {"model": "bank", "messages": [{"role": "user", "content": 'call slow_write {"gate": "retry"}'}]}

    def attempt(count):
        headers = {"X-Stainless-Retry-Count": str(count)}
        return api.stream("POST", "/api/v1/chat/completions", json=body | {"stream": True}, headers=headers)

    with attempt(0) as first:
        wait_until(lambda: label in effects.args("slow_write"))
        with attempt(1) as refused:
            assert refused.status_code == 409 and b"started nothing" in refused.read()
    with attempt(1) as joined:
        effects.open("retry")
        assert b"passed" in joined.read()
    with attempt(1) as late:
        assert late.status_code == 409

    assert [reply.headers.get("Idempotent-Replayed") for reply in (first, joined)] == [None, "true"]
    assert effects.args("slow_write").count(label) == 1


def test_identical_requests_that_are_cut_at_once_each_get_a_turn_back(site, effects):
    api, label = site.api(), {"gate": "all"}
    body = {"model": "bank", "messages": [{"role": "user", "content": 'call slow_write {"gate": "all"}'}]}

    def attempt(count):
        headers = {"X-Stainless-Retry-Count": str(count)}
        with api.stream(
            "POST", "/api/v1/chat/completions", json=body | {"stream": True}, headers=headers
        ) as reply:
            everyone.wait(20)
            return reply.status_code

    everyone = Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        statuses = [list(pool.map(attempt, [count] * 4)) for count in (0, 1)]
    effects.open("all")

    assert statuses == [[200] * 4] * 2
    wait_until(lambda: effects.args("slow_write").count(label) == 4)


def test_a_clients_tools_are_refused_unless_it_wants_none_called(client):
    function = {"name": "weather", "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": function}]
    for offered in ({"tools": tools}, {"tools": tools, "tool_choice": "auto"}, {"functions": [function]}):
        with pytest.raises(openai.BadRequestError, match="calls none of yours"):
            ask(client, "say hi", **offered)
    for harmless in ({"tools": tools, "tool_choice": "none"}, {"tools": []}):
        assert ask(client, "say hi", **harmless).choices[0].message.content == "hi"


def test_identical_requests_at_once_each_get_a_turn(client):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: ask(client, "say same").id, range(4)))) == 4


def test_a_failed_turn_is_an_error_that_is_not_retried(client, model):
    with pytest.raises(openai.InternalServerError) as raised:
        ask(client, "fail 401")
    with pytest.raises(openai.APIError, match="401"):
        text_of(ask(client, "fail 401", stream=True))

    assert raised.value.request.headers["X-Stainless-Retry-Count"] == "0"
    assert len(model.requests) == 2


def test_a_file_reaches_the_model(client, model):
    data = f"data:text/plain;base64,{base64.b64encode(b'it is 42').decode()}"

    ask(client, [{"type": "text", "text": "Read."}, {"type": "file", "file": {"file_data": data}}])

    assert "it is 42" in model.requests[-1].user_text


@pytest.mark.embedded_only
@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"model": "nothing"}, 404, "There is no app 'nothing'"),
        ({"messages": []}, 400, "messages: List should have at least 1 item"),
        ({"content": " "}, 400, "The message is empty"),
        ({"n": 2}, 400, "`n` must be 1"),
        ({"response_format": {"type": "json_object"}}, 400, "response_format"),
        ({"messages": [{"role": "tool", "tool_call_id": "c", "content": "approved"}]}, 400, "the user's"),
        ({"content": [{"type": "input_audio", "input_audio": {}}]}, 400, "Each part"),
        ({"content": [{"type": "image_url", "image_url": {"url": "cat.png"}}]}, 400, "fetches no URL"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_session(client, api, fields, status, cause):
    before = len(api.get("/api/apps/bank/users/owner/sessions").json())

    with pytest.raises(openai.APIStatusError) as raised:
        ask(client, **{"content": "hi"} | fields)

    assert (raised.value.status_code, cause in raised.value.body["message"]) == (status, True)
    assert len(api.get("/api/apps/bank/users/owner/sessions").json()) == before


def test_a_wrong_key_is_an_authentication_error(connect):
    with pytest.raises(openai.AuthenticationError, match="valid API token"):
        connect("wrong").models.list()
