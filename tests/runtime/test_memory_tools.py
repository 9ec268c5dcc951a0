import pytest

from runtime import Callbacks, LlmAgent
from runtime.errors import ModelError
from runtime.models.scripted import ScriptedModel, call
from runtime.stores.memory import InMemoryMemoryStore
from runtime.tools.memory import MEMORY_TOOLS, PreloadMemory
from tests.runtime.harness import Chat, counted, llm, statuses, texts, waiting
from tests.runtime.plugins.kit import use


class CountingEmbedder:
    calls, down = 0, False

    async def embed(self, texts):
        if self.down:
            raise ModelError("The embedder is down.")
        self.calls += 1
        return [[1.0, 0.0] for _ in texts]


@pytest.mark.parametrize(
    ("fact", "query"), [("Ann likes green tea.", "tea"), ("小安喜欢喝绿茶。", "喜欢什么茶")]
)
async def test_a_fact_is_found_in_another_session_of_the_same_user_only(fact, query):
    store = InMemoryMemoryStore()

    def chat(**who):
        return Chat(llm(tools=MEMORY_TOOLS), memory_store=store, **who)

    for said in (fact, fact, "Rex is a dog."):
        await use(chat(), "remember", fact=said)

    [line] = (await use(chat(session_id="s2"), "search_memory", query=query)).response.splitlines()
    assert line.endswith(fact)
    assert (await use(chat(user="bob"), "search_memory", query=query)).response.startswith("Nothing")


async def test_a_hook_fills_memory_from_sessions():
    keep = Callbacks(after_run=lambda ctx: ctx.memory.add_session())
    chat = Chat(llm("Noted.", tools=MEMORY_TOOLS), plugins=[keep])
    await chat.send("Rex is a dog.")
    assert (await use(chat, "search_memory", query="dog")).response.endswith("[user] Rex is a dog.")


async def test_an_empty_or_endless_fact_is_refused():
    agent = llm([call("remember", fact=" "), call("remember", fact="x" * 2001)], "Oh.", tools=MEMORY_TOOLS)
    assert statuses(await Chat(agent).send()) == ["not_run", "not_run"]


async def test_memories_are_preloaded_once_a_turn_across_resumes_and_stay_out_of_the_log():
    store = InMemoryMemoryStore(embedder := CountingEmbedder())
    await store.add("app", "ann", "Ann likes {green} tea.")
    agent = llm(call("pay"), "Done.", instruction="Help.", tools=[counted(approval=True)])
    chat = Chat(agent, memory_store=store, plugins=[PreloadMemory()])

    [approval] = waiting(await chat.send("Order tea."))
    chat.restart()
    await chat.resume({approval.id: True})

    first, second = (request.instruction for request in agent.model.requests)
    assert first == second
    assert first.endswith("Ann likes {green} tea.")
    assert embedder.calls == 2  # the fact, and one search
    assert not any("green" in event.to_json() for event in await chat.log())


async def test_a_turn_goes_on_when_nothing_can_be_preloaded():
    store = InMemoryMemoryStore(embedder := CountingEmbedder())
    await store.add("app", "ann", "Rex is a dog.")
    embedder.down = True
    agent = LlmAgent("bot", model=ScriptedModel("Hi."), callbacks=PreloadMemory())
    assert texts(await Chat(agent, memory_store=store).send("tea")) == ["Hi."]
    assert agent.model.requests[0].instruction == ""
