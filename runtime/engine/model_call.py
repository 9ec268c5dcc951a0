"""One call to a model: its limit, its hooks, its window and its stream."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace

from runtime.engine.journal import Changes
from runtime.engine.pictures import newly_unseen, with_pictures
from runtime.engine.scope import Scope
from runtime.errors import ConfigError, ContextOverflow, LimitExceeded, ModelError
from runtime.events import Event, ModelCall
from runtime.jsondata import clean_text, digest
from runtime.models.base import Model, ModelRequest, ModelResponse, Piece, Restart, estimate_tokens
from runtime.models.http.model import HttpModel
from runtime.options import MAX_MODEL_CALLS
from runtime.parts import Text, Thought
from runtime.prompt.history import history_digest, setup_json
from runtime.prompt.window import count_tokens, fit

OVERFLOW_RETRIES = 3
SHRINK_ON_OVERFLOW = 0.6
MAX_REPLY_RESERVE = 4096
REMEMBER_SECONDS = 3600  # a provider may raise a limit
MIN_REMEMBERED = 16_000  # tokens; below this, an overflow that names no limit was likely an image's bytes


async def call_model(scope: Scope, request: ModelRequest) -> Event:
    """The model's reply as an event, not yet stored. Its pieces have been streamed."""
    _count_call(scope)
    await scope.turn.controls.check_budget()
    hooks, response = scope.hooks, await scope.hooks.first("before_model", scope.context, request)
    through = scope.journal.last_seq  # after the hooks, which may have stored a summary
    if response is None:
        scope.turn.cancel_scope.safe_point("after_tools")
        try:
            response = await _generate_within_window(scope, request, through)
        except Exception as error:
            if (response := await hooks.first("on_model_error", scope.context, request, error)) is None:
                raise
    response = _as_response(response)
    usage, model = response.usage, response.model
    if (replacement := await hooks.first("after_model", scope.context, response)) is not None:
        response = _as_response(replacement)

    stub = scope.draft().event
    record = stub.model_call and replace(stub.model_call, model=model or stub.model_call.model)
    return replace(
        stub,
        content=list(response.parts),
        finish_reason=response.finish_reason,
        usage=usage,
        model_call=record,
    )


def _count_call(scope: Scope) -> None:
    calls, name = scope.turn.checkpoint.model_calls, scope.agent.name
    if (own := scope.path.model_calls) and "max_model_calls" not in scope.turn.options | scope.options:
        own[0] += 1  # code decides how often it runs an agent, so the default limit holds for each run
        if own[0] > MAX_MODEL_CALLS:
            raise LimitExceeded(
                f"This run of agent {name!r} reached its limit of {MAX_MODEL_CALLS} model calls."
            )
        return
    limit = scope.turn.options.get("max_model_calls", MAX_MODEL_CALLS)
    if sum(calls.values()) >= limit:
        raise LimitExceeded(f"The turn reached its limit of {limit} model calls.")
    if (own_limit := scope.options.get("max_model_calls")) is not None and calls.get(name, 0) >= own_limit:
        raise LimitExceeded(f"Agent {name!r} reached its limit of {own_limit} model calls.")
    scope.journal.defer(Changes(model_call_by=name))


def _as_response(value: object) -> ModelResponse:
    if isinstance(value, str):
        return ModelResponse([Text(value)])
    if not isinstance(value, ModelResponse):
        raise ConfigError(
            f"A model hook must return a ModelResponse or a string, not a {type(value).__name__}."
        )
    return value


async def _generate_within_window(scope: Scope, request: ModelRequest, through: int) -> ModelResponse:
    model, learned, setup = scope.model, scope.turn.token_budgets, setup_json(request)
    setup_tokens, retries = estimate_tokens(setup), OVERFLOW_RETRIES
    while True:
        limits = (
            request.token_budget,
            learned.get(model.name),
            _remembered_budget(scope, model),
            _room(model.context_window, request, setup_tokens),
        )
        budget = min((limit for limit in limits if limit is not None), default=None)
        messages = fit(request.messages, budget, scope.language)
        draft = scope.draft()
        draft.setup = setup
        draft.prompt_tokens = setup_tokens + (sent := count_tokens(messages))
        draft.event.model_call = ModelCall(
            model=model.name,
            started_at=time.time(),
            setup=digest(setup),
            history=history_digest(messages),
            view=scope.path.view,
            through=through,
            token_budget=budget,
            language=scope.language,
            unseen=newly_unseen(messages, model, scope.turn.session.events),
        )
        try:
            return await _generate(
                scope,
                model,
                replace(
                    request, messages=await with_pictures(messages, model, scope.artifacts, scope.language)
                ),
            )
        except ContextOverflow as overflow:
            room = _room(overflow.window, request, setup_tokens)
            budget = learned[model.name] = room if room and room < sent else int(sent * SHRINK_ON_OVERFLOW)
            if overflow.window or (budget >= MIN_REMEMBERED and not overflow.suspected):
                scope.turn.session.memo["token budget", model.name] = budget, time.time() + REMEMBER_SECONDS
            if (retries := retries - 1) < 0:
                raise


def _remembered_budget(scope: Scope, model: Model) -> int | None:
    """From an overflow in an earlier turn. A process that lacks it pays one refused request."""
    budget: int | None
    budget, until = scope.turn.session.memo.get(("token budget", model.name), (None, 0))
    return budget if budget and time.time() < until else None


def _room(window: int | None, request: ModelRequest, setup_tokens: int) -> int | None:
    """How many tokens of history a window leaves room for."""
    if window is None:
        return None
    reserve = min(request.settings.max_tokens or MAX_REPLY_RESERVE, window // 4)
    return max(window - reserve - setup_tokens, window // 8)


async def _generate(scope: Scope, model: Model, request: ModelRequest) -> ModelResponse:
    response, silent, buffered = None, True, isinstance(model, HttpModel)
    async with aclosing(model.generate(request)) as outputs:
        async for output in outputs:
            if isinstance(output, Piece):
                if silent and (record := (stub := scope.draft().event).model_call):
                    stub.model_call = replace(record, first_piece_at=time.time())
                if request.stream:
                    part = (Thought if output.thought else Text)(clean_text(output.text))
                    await scope.stream(Event(content=[part], partial=True, id=""), buffered=buffered)
                if silent:
                    silent = False
                    await asyncio.sleep(0)  # its reader gets it before the pieces that came with it are read
            elif isinstance(output, Restart):
                await scope.stream(Event(partial=True, restarts=True))
            else:
                response = output
    if response is None:
        raise ModelError(f"Model {model.name!r} ended its stream without a reply.")
    return response
