"""Gives one turn's agents the replies that their models gave, so that no model is asked."""

import copy
from collections import defaultdict, deque
from collections.abc import AsyncGenerator
from contextvars import ContextVar

from agentsite.turns.rerun.recording import RecordedTurn
from runtime import Context, Event, Plugin
from runtime.errors import ModelError
from runtime.models.base import Model, ModelOutput, ModelRequest, ModelResponse
from runtime.plugins.base import in_hook

_Conversation = tuple[str, str | None, str]  # an agent, the call or run that it is in, and its branch

_asking: ContextVar[Context | None] = ContextVar("asking", default=None)


class RecordedReplies(Plugin):
    """It goes before the app's plugins, and its `model` takes the place of every agent's."""

    def __init__(self, turn: RecordedTurn) -> None:
        self.model = _RecordedModel(self)
        self.asked_directly = False  # by a hook or a custom agent, whose requests the log does not have
        self._failure = turn.failure
        self._claimed: dict[_Conversation, deque[Event]] = {}
        self._given: dict[_Conversation, Event] = {}
        # By agent, and then by branch and request.
        self._unclaimed: defaultdict[str, dict[tuple[str, str | None], list[deque[Event]]]] = defaultdict(
            dict
        )
        conversations: dict[_Conversation, deque[Event]] = {}
        for event in turn.events:
            if event.model_call and event.finish_reason != "paused":
                if (key := (event.author, event.parent_call_id, event.branch)) not in conversations:
                    conversations[key] = deque()
                    place = event.branch, event.model_call.view.request
                    self._unclaimed[event.author].setdefault(place, []).append(conversations[key])
                conversations[key].append(event)

    async def before_model(self, ctx: Context, request: ModelRequest) -> None:
        _asking.set(ctx)  # a request does not say whose it is

    async def after_model(self, ctx: Context, response: ModelResponse) -> ModelResponse:
        """The reply has passed the app's after_model hooks already, so only their state is applied."""
        if given := self._given.pop(_conversation(ctx), None):
            ctx.state.update(copy.deepcopy(given.actions.state_delta))
        return response

    def next_reply(self, ctx: Context) -> ModelResponse:
        if (key := _conversation(ctx)) not in self._claimed:
            self._claimed[key] = self._claim(ctx)
        if not self._claimed[key]:
            if self._failure and (self._failure.kind, self._failure.agent) == (
                ModelError.kind,
                ctx.agent.name,
            ):
                raise ModelError(self._failure.message)
            raise _NoReply(f"The record has no further reply of agent {ctx.agent.name!r}.")
        event = self._given[key] = self._claimed[key].popleft()
        return ModelResponse(list(event.content))

    def _claim(self, ctx: Context) -> deque[Event]:
        """The agent's conversation with the same branch and request, or else its earliest."""
        places, place = self._unclaimed[ctx.agent.name], (ctx.branch, ctx.view.request)
        if not places:
            return deque()
        place = place if place in places else next(iter(places))
        replies = places[place].pop(0)
        if not places[place]:
            del places[place]
        return replies


class _NoReply(ModelError):
    kind = "not_recorded"


class _RecordedModel(Model):
    name = "recorded"

    def __init__(self, replies: RecordedReplies) -> None:
        self._replies = replies

    async def generate(self, request: ModelRequest) -> AsyncGenerator[ModelOutput, None]:
        if in_hook.get() or (ctx := _asking.get()) is None:
            self._replies.asked_directly = True
            raise _NoReply("The record has no reply to a request that code makes itself.")
        _asking.set(None)
        yield self._replies.next_reply(ctx)


def _conversation(ctx: Context) -> _Conversation:
    return ctx.agent.name, ctx.view.parent_call_id, ctx.branch
