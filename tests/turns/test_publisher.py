"""How the pieces of many replies share the rounds in which they are sent."""

import asyncio
from types import SimpleNamespace

import pytest

from agentsite.turns.live import broadcast, publisher
from runtime import Event, LlmAgent, OpenAIModel, Plugin, Runner, TurnLoop
from tests.support.provider import FakeProvider

SESSION = SimpleNamespace(pk=1, lease_number=1, lease_holder="worker", last_seq=0)


@pytest.fixture
def sent(monkeypatch):
    """The text of each message, by reply."""
    texts = {}
    monkeypatch.setattr(publisher, "_flusher", None)
    monkeypatch.setattr(publisher, "_waiting", {})
    monkeypatch.setattr(
        broadcast, "post", lambda _, piece: texts.setdefault(piece["id"], []).append(piece["text"][1])
    )
    return texts


def piece(reply, text):
    return Event.say(text, id=str(reply), partial=True)


async def test_replies_past_the_limit_are_read_for_their_round_and_lose_nothing(sent):
    session, replies = publisher.Publisher(SESSION), publisher.MANY_REPLIES + 50
    held = []

    async def write(reply):
        for text in "abcd":
            if wanted := session.piece(piece(reply, text)):
                held.append(reply)
                await wanted.wait()

    await asyncio.gather(*map(write, range(replies)))
    await publisher._flusher

    assert held == list(range(publisher.MANY_REPLIES, replies))
    assert list(sent.values()) == [["a", "bcd"]] * replies


async def test_a_replys_last_pieces_are_sent_before_its_commit(sent):
    session = publisher.Publisher(SESSION)
    for text in "abc":
        session.piece(piece("reply", text))

    session.end_drafts([Event(id="reply")])

    assert sent == {"reply": ["a", "bc"]}
    await publisher._flusher


class Hooked(Plugin):
    async def on_event(self, ctx, event):
        return None


@pytest.mark.parametrize(("plugins", "waits"), [([], True), ([Hooked()], False)])
async def test_a_reply_waits_for_its_host_only_if_it_can_catch_up_at_once(plugins, waits):
    class Wanted(asyncio.Event):
        awaited = False

        async def wait(self):
            self.awaited = True

    wanted = Wanted()
    with FakeProvider() as provider:
        model = OpenAIModel("fake", base_url=provider.base_url, api_key="test-key")
        runner = Runner(
            app_name="app", agent=LlmAgent("agent"), model=model, plugins=plugins, auto_create_session=True
        )
        turns = TurnLoop(runner, "user", "session", on_partial=lambda _: wanted, streaming=True)
        turns.push("count 3")
        await turns.drain()

    assert (turns.checkpoint.status, wanted.awaited) == ("finished", waits)
