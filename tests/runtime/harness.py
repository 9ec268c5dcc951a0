"""What the runtime's tests share: a session to talk to, tools that count their runs, checks of the log."""

import asyncio
from collections import Counter

from runtime import Agent, LlmAgent, Runner, TurnLoop, tool
from runtime.models.scripted import ScriptedModel
from runtime.stores.sessions import InMemorySessionStore


class Chat:
    """One session of one app."""

    def __init__(self, agent, *, session_store=None, user="ann", session_id="s1", **runner_options):
        self.store = session_store or InMemorySessionStore()
        self.user, self.session_id = user, session_id
        self._runner_options = runner_options
        self.restart(agent)

    def restart(self, agent=None):
        """A new Runner on the same stores. With another agent, it is a deploy."""
        self.runner = Runner(
            app_name="app",
            agent=agent or self.runner.agent,
            session_store=self.store,
            auto_create_session=True,
            **self._runner_options,
        )

    def run(self, message="go", **options):
        return self.runner.run(self.user, self.session_id, message, **options)

    def loop(self, **options):
        return TurnLoop(self.runner, self.user, self.session_id, **options)

    async def send(self, message="go", **options):
        return await read(self.run(message, **options))

    def send_in_background(self, message="go", **options):
        return asyncio.create_task(self.send(message, **options))

    async def resume(self, targets=None, **options):
        return await read(self.runner.resume((await self.checkpoint()).id, targets=targets, **options))

    async def session(self):
        return await self.runner.get_session(self.user, self.session_id)

    async def log(self):
        return (await self.session()).events

    async def state(self):
        return (await self.session()).state

    async def checkpoint(self):
        return await self.runner.checkpoint_store.load((await self.session()).checkpoint_id)

    async def status(self):
        return (await self.checkpoint()).status


async def read(stream):
    return [event async for event in stream]


def llm(*replies, name="bot", description="Helps.", **options):
    """An agent with a scripted model of its own."""
    return LlmAgent(name, description, model=ScriptedModel(*replies), **options)


def custom(name, run, **options):
    """An agent whose `run` is this function of the context."""
    return type("Custom", (Agent,), {"run": lambda self, ctx: run(ctx)})(name, "Helps.", **options)


async def let_tasks_run():
    """Enough passes of the event loop for a cancel that was just sent to reach the turn's tasks."""
    for _ in range(10):
        await asyncio.sleep(0)


def texts(events):
    return [event.text for event in events if event.text and not event.partial]


def results(events):
    return [response for event in events for response in event.function_responses]


def statuses(events):
    return [response.status for response in results(events)]


def waiting(events):
    """The interrupts that the run ended with."""
    return events[-1].actions.interrupted


def prompt(agent, index=-1):
    """The history in one request to the agent's scripted model, as (role, text)."""
    return [(message.role, message.text) for message in agent.model.requests[index].messages]


def heard(agent, index=-1):
    return "\n".join(text for _, text in prompt(agent, index))


def counted(name="pay", **options):
    """A tool that takes `n`, and lists the `n` of each run in `runs`."""

    async def body(n: int = 0) -> str:
        made.runs.append(n)
        return f"{name} {n} done"

    made = tool(body, name=name, **options)
    made.runs = []
    return made


class Latch:
    """Holds a tool or a model's reply in the middle of its work, until the test opens it."""

    def __init__(self):
        self.reached, self._open = asyncio.Event(), asyncio.Event()
        self.entered = self.passed = 0

    def open(self):
        self._open.set()

    async def hold(self):
        self.entered += 1
        self.reached.set()
        await self._open.wait()
        self.passed += 1

    def reply(self, reply):
        async def held(request):
            await self.hold()
            return reply

        return held

    def tool(self, name="slow", **options):
        async def body() -> str:
            await self.hold()
            return f"{name} done"

        return tool(body, name=name, **options)


class WatchedStore(InMemorySessionStore):
    """Keeps every step in `steps`, and awaits `on_step` after each."""

    def __init__(self, on_step=None):
        super().__init__()
        self.steps, self.on_step = [], on_step

    async def commit(self, step, checkpoints):
        await super().commit(step, checkpoints)
        self.steps.append(step)
        if self.on_step:
            await self.on_step(step)


def check_log(events):
    """The log of a session with no turn under way: no gap, no event twice, one result after each call."""
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert len({event.id for event in events}) == len(events)
    assert not any(event.partial for event in events)
    asked, answered = Counter(), Counter()
    for event in events:
        answered.update(response.id for response in event.function_responses)
        assert answered <= asked, f"Event {event.seq} holds a result that no open call asked for."
        asked.update(call.id for call in event.function_calls)
    assert asked == answered
    assert set(asked.values()) <= {1}
