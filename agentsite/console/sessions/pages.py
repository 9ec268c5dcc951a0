"""What the pages of one session share."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from agentsite.ledger import models as rows
from agentsite.rendering import transcript
from runtime.events import Event


def session_or_404(pk: int) -> rows.Session:
    return get_object_or_404(rows.Session.objects.select_related("app", "user"), pk=pk)


def url(page: str, *args: int, **query: Any) -> str:
    return reverse(f"admin:ledger_session_{page}", args=args, query=query)


def show(
    request: HttpRequest, page: str, title: object, /, *, status: int = 200, **context: Any
) -> HttpResponse:
    shared = admin.site.each_context(request) | {"title": title, "shown": page}
    return render(request, f"console/sessions/{page}.html", shared | context, status=status)


def calls_in(session: rows.Session, events: Iterable[Event]) -> dict[str, rows.ToolCall]:
    """The rows of the calls that these events make or answer."""
    ids = {part.id for event in events for part in (*event.function_calls, *event.function_responses)}
    return {row.call_id: row for row in session.calls.filter(call_id__in=ids)}


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


class Links(transcript.Links):
    def __init__(self, session: rows.Session) -> None:
        self._pk = session.pk

    def file(self, name: str, version: int | None) -> str:
        return url("artifact", self._pk, name=name, version="" if version is None else version)

    def arguments(self, seq: int, call_id: str) -> str:
        return url("event_json", self._pk, seq)

    def result(self, seq: int, call_id: str) -> str:
        return url("event_json", self._pk, seq)
