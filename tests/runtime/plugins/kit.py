"""What the tests of the built-in plugins share."""

from contextlib import suppress
from itertools import count

from runtime.checkpoint import SessionKey
from runtime.models.scripted import call
from runtime.stores.artifacts import Artifacts, InMemoryArtifactStore
from tests.runtime.crashing import SIDES, Crash, Tripwire
from tests.runtime.harness import Chat, check_log, llm, results

KEY = SessionKey("app", "ann", "s1")


def files_of(chat):
    return Artifacts(chat.runner.artifact_store, KEY)


async def use(chat, tool_name, /, **args):
    """The result of one call by the chat's scripted agent."""
    chat.runner.agent.model.replies += [call(tool_name, **args), "Done."]
    [result] = results(await chat.send())
    return result


def chat_with(*plugins, **agent_options):
    return Chat(llm(**agent_options), plugins=plugins)


async def after_every_crash(build, message="go", prepare=None):
    """Yield a chat whose turn crashed and was taken over, for each side of each commit.

    `build` makes the agent anew, so nothing that the first one kept in memory is there for the second.
    """
    for number in count(2):  # the first commit stores the message
        for side in SIDES:
            chat = Chat(build(), artifact_store=InMemoryArtifactStore())
            if prepare:
                await prepare(chat)
            (tripwire := Tripwire(number, side)).arm(chat.store)
            with suppress(Crash):
                await chat.send(message)
            if not tripwire.tripped:
                assert number > 2
                return
            chat.restart(build())
            if await chat.status() == "running":
                await chat.resume(takeover=True)
            assert await chat.status() == "finished"
            check_log(await chat.log())
            yield chat


def by_round(*replies):
    """A reply for `otherwise` that follows the history, and so gives the same again after a crash."""

    def reply(request):
        roles = [message.role for message in request.messages]
        return replies[roles[len(roles) - roles[::-1].index("user") :].count("tool")]

    return reply
