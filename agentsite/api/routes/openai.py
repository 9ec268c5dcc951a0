from functools import partial
from typing import Any

from django.http import HttpResponseBase
from django.urls import reverse
from ninja import Header, Router

from agentsite.api import transcripts
from agentsite.api.auth import Request
from agentsite.api.openai import requests, retries
from agentsite.api.openai.replies import Completion
from agentsite.api.responses import Deferred, EventStream
from agentsite.api.turn_stream import Started
from agentsite.api.uploads import reply_after
from agentsite.catalog.access import apps_for
from agentsite.catalog.models import App
from agentsite.connections.oauth import site_origin
from agentsite.turns import actions

router = Router(tags=["OpenAI"])


@router.get("/v1/models")
def list_models(request: Request) -> dict[str, Any]:
    """The apps that the caller may use."""
    return {"object": "list", "data": [_as_model(app) for app in apps_for(request.auth).order_by("name")]}


@router.get("/v1/models/{app_name}")
def get_model(request: Request, app_name: str) -> dict[str, Any]:
    return _as_model(actions.usable_app(request.auth, app_name))


@router.post("/v1/chat/completions")
def complete_chat(request: Request, body: requests.ChatRequest, attempt: Header[retries.Attempt]) -> Deferred:
    """Run a turn in a new session. A retry gets the turn that its first attempt started."""
    app = actions.usable_app(request.auth, body.model)
    agent = transcripts.root_agent(app)
    is_typed = agent.output_type not in (str, Any)
    requests.check(body, answers_in_json=is_typed)
    output_only, site = agent.replays or is_typed, site_origin(request)

    async def reply(found: tuple[Started, bool]) -> HttpResponseBase:
        started, is_replay = found
        if is_replay and not attempt.key:
            await retries.take_over(started.session)
        page_url = site + reverse("chat:session", args=[started.session.pk])
        completion = Completion(started, page_url, streaming=bool(body.stream), output_only=output_only)
        response: HttpResponseBase
        if body.stream:
            with_usage = bool(body.stream_options and body.stream_options.include_usage)
            response = EventStream(completion.frames(with_usage=with_usage))
        else:
            response = await completion.response(attempt.timeout)
        if is_replay:
            response["Idempotent-Replayed"] = "true"
        return response

    start = partial(requests.start, request.auth, app, body, attempt, retries.fingerprint(request))
    return reply_after(start, reply, has_uploads=bool(body.conversation[-1].files))


def _as_model(app: App) -> dict[str, Any]:
    created = app.revision // 1_000_000  # when it last changed
    return {"id": app.name, "object": "model", "created": created, "owned_by": "agentsite", "name": app.title}
