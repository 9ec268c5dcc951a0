import json
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import cast

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.http import require_safe

from agentsite.chat import layout
from agentsite.chat.files.as_markdown import as_markdown
from agentsite.chat.files.downloads import artifact_response, as_download
from agentsite.ledger import artifacts
from agentsite.ledger import models as rows
from agentsite.ledger.export import export
from agentsite.turns import actions


@require_safe
@login_required
def list_files(request: HttpRequest, pk: int) -> HttpResponse:
    session = _own_session(request, pk)
    files = by_name(artifacts.visible_in(session))
    return layout.page(request, "chat/files/list.html", session=session, files=files)


@require_safe
@login_required
def download(request: HttpRequest, pk: int, version: int, name: str) -> HttpResponseBase:
    if (artifact := artifacts.find(_own_session(request, pk), name, version)) is None:
        raise Http404
    return artifact_response(artifact)


@require_safe
@login_required
def export_session(request: HttpRequest, pk: int, kind: str) -> HttpResponseBase:
    session = _own_session(request, pk)
    if kind == "md":
        response = HttpResponse(as_markdown(session), content_type="text/markdown; charset=utf-8")
    elif kind == "json":
        text = json.dumps(export(session), ensure_ascii=False, indent=2)
        response = HttpResponse(text, content_type="application/json")
    else:
        raise Http404
    stem = str(session).replace("/", "_").replace("\\", "_")
    return as_download(response, f"{stem}.{kind}")


def by_name(versions: Iterable[rows.Artifact]) -> list[list[rows.Artifact]]:
    """Each file's versions, the latest first."""
    ordered = sorted(versions, key=lambda each: (each.name.casefold(), each.name, -each.version))
    return [list(group) for _, group in groupby(ordered, attrgetter("name"))]


def _own_session(request: HttpRequest, pk: int) -> rows.Session:
    try:
        return actions.own_session(cast(User, request.user), pk)
    except actions.NotFound:
        raise Http404 from None
