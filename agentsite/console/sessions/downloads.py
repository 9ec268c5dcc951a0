"""What is too large for a page, or is not text. A browser never renders any of it as HTML."""

from django import forms
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header

from agentsite.console.permissions import actor
from agentsite.console.sessions.pages import session_or_404
from agentsite.ledger import artifacts
from agentsite.ledger.export import export_for
from agentsite.rendering.transcript import PICTURES


class WhichArtifact(forms.Form):
    name = forms.CharField(strip=False)
    version = forms.IntegerField(required=False)


def session_json(request: HttpRequest, pk: int) -> HttpResponse:
    return JsonResponse(
        export_for(actor(request), session_or_404(pk)),
        json_dumps_params={"ensure_ascii": False},
        headers={"Content-Disposition": content_disposition_header(True, f"session-{pk}.json")},
    )


def event_json(request: HttpRequest, pk: int, seq: int) -> HttpResponse:
    row = get_object_or_404(session_or_404(pk).events, seq=seq)
    return HttpResponse(row.body, content_type="application/json")


def artifact(request: HttpRequest, pk: int) -> FileResponse:
    which = WhichArtifact(request.GET)
    if not which.is_valid() or (found := artifacts.find(session_or_404(pk), **which.cleaned_data)) is None:
        raise Http404
    content_type = found.mime_type if found.mime_type in PICTURES else "application/octet-stream"
    return FileResponse(
        found.file.open("rb"), as_attachment=True, filename=found.name, content_type=content_type
    )
