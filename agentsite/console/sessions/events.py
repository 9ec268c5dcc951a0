"""One event in full: its parts, what became of its calls, and what the model was sent."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _

from agentsite.console.sessions.graphs import node_details
from agentsite.console.sessions.pages import Links, calls_in, session_or_404, show, url
from agentsite.console.sessions.prompts import prompt_of
from agentsite.console.sessions.timeline import place_of
from agentsite.ledger import models as rows
from agentsite.rendering.cards import Card, Excerpt, as_text
from agentsite.rendering.transcript import attachments
from agentsite.rendering.units import duration
from runtime.events import Event, ModelCall
from runtime.inbox import input_text
from runtime.models.base import Message
from runtime.parts import File, FunctionCall, FunctionResponse

MESSAGES_PER_PAGE = 40


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    card: Card
    waits: list[rows.Approval]
    ran_with: Excerpt | None  # if validation or a hook changed the arguments that the model wrote
    late_result: Excerpt | None


def event(request: HttpRequest, pk: int, seq: int) -> HttpResponse:
    session = session_or_404(pk)
    row = get_object_or_404(session.events, seq=seq)
    event, whole = row.parsed, url("event_json", pk, seq)
    sections = {
        _("Reasoning"): event.thought,
        _("Text"): event.text
        if event.text not in map(input_text, filter(None, [event.input, event.output]))
        else "",
        _("Input"): event.input,
        _("Output"): event.custom_output if event.output is None else event.output,
        _("Error"): event.error and f"{event.error.kind}: {event.error.message}",
        _("State change"): event.actions.state_delta,
        _("Waits for"): [
            {"kind": w.kind, "tool": w.tool, "note": w.payload} for w in event.actions.interrupted
        ],
    }
    return show(
        request,
        "event",
        session,
        session=session,
        row=row,
        event=event,
        place=place_of(session, seq),
        sections={name: Excerpt(as_text(value), whole) for name, value in sections.items() if value},
        node=event.node and node_details(session, event),
        calls=list(_calls(session, event, whole)),
        files=attachments(event, Links(session)),
        sent=event.model_call and _sent(request, session, event, event.model_call),
    )


def _calls(session: rows.Session, event: Event, whole: str) -> Iterator[Call]:
    stored = calls_in(session, [event])
    waits = list(session.approvals.filter(call_id__in=stored).order_by("created_at"))
    for part in event.content:
        if not isinstance(part, FunctionCall | FunctionResponse):
            continue
        row = stored.get(part.id)
        card = Card(id=part.id, row=row.parsed if row else None, arguments_url=whole, result_url=whole)
        card.edited_arguments_url = url("export", session.pk)
        ran_with = None
        if isinstance(part, FunctionResponse):
            card.response = part
        else:
            card.call = part
            if row and row.parsed.attempts and not card.is_edited and row.parsed.args != part.args:
                ran_with = Excerpt(as_text(row.parsed.args), url("export", session.pk))
        late = (
            Excerpt(as_text(row.late_result), url("export", session.pk)) if row and row.late_result else None
        )
        yield Call(part.name, card, [wait for wait in waits if wait.call_id == part.id], ran_with, late)


def _sent(request: HttpRequest, session: rows.Session, event: Event, call: ModelCall) -> dict[str, Any]:
    prompt = prompt_of(session, call)
    paginator = Paginator(prompt.messages, MESSAGES_PER_PAGE)
    page = paginator.get_page(request.GET.get("page", paginator.num_pages))
    setup = prompt.setup or {}
    settings = setup.get("settings", {}) | {key: setup[key] for key in ["output_schema"] if setup.get(key)}
    return {
        "prompt": prompt,
        "took": duration(event.timestamp - call.started_at),
        "first_piece": call.first_piece_at and duration(call.first_piece_at - call.started_at),
        "tools": [(tool["name"], as_text(tool)) for tool in setup.get("tools", ())],
        "settings": settings and as_text(settings),
        "page": page,
        "messages": [(message.role, list(_parts(message))) for message in page],
    }


def _parts(message: Message) -> Iterator[tuple[str, Excerpt]]:
    for part in message.parts:
        match part:
            case FunctionCall():
                yield part.name, Excerpt(as_text(part.args))
            case FunctionResponse():
                yield part.name, Excerpt(part.text)
            case File():
                yield part.mime_type, Excerpt(part.name)
            case _:
                yield "", Excerpt(part.text)
