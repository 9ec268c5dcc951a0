"""The page where users see and delete what apps remember about them."""

from typing import cast

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from agentsite.chat import layout
from agentsite.chat.files.downloads import artifact_response
from agentsite.chat.files.views import by_name
from agentsite.ledger import models as rows
from agentsite.rendering.cards import as_text
from agentsite.turns import actions

MEMORIES_PER_PAGE = 100


class ForgetForm(forms.Form):
    kind = forms.ChoiceField(choices=[(kind, kind) for kind in ("memory", "state", "file", "all")])
    pk = forms.IntegerField(required=False)
    page = forms.IntegerField(required=False)


@require_safe
@never_cache
@login_required
def memory(request: HttpRequest) -> HttpResponse:
    """One app at a time."""
    everything = list(actions.remembered(cast(User, request.user)))
    if not everything:
        return layout.page(request, "chat/files/memory.html")
    shown = next((each for each in everything if each.app.name == request.GET.get("app")), everything[0])
    context = {
        "apps": [each.app for each in everything],
        "app": shown.app,
        "memories": Paginator(shown.memories, MEMORIES_PER_PAGE).get_page(request.GET.get("page")),
        "state": [(row.pk, row.key.removeprefix("user:"), as_text(row.value)) for row in shown.state],
        "files": by_name(shown.files),
    }
    return layout.page(request, "chat/files/memory.html", **context)


@require_safe
@login_required
def download(request: HttpRequest, pk: int) -> HttpResponseBase:
    """A `user:` artifact outlives the sessions through which it could otherwise be reached."""
    return artifact_response(get_object_or_404(rows.Artifact, pk=pk, user=request.user, session=None))


@require_POST
@login_required
def forget(request: HttpRequest, app: str) -> HttpResponse:
    user, form = cast(User, request.user), ForgetForm(request.POST)
    if not form.is_valid():
        raise BadRequest(form.errors.as_text())
    try:
        if (kind := form.cleaned_data["kind"]) == "all":
            actions.once(user, request.POST.get("key"), lambda: actions.forget_all(user, app))
        else:
            actions.forget(user, app, kind, form.cleaned_data["pk"])
        messages.success(request, _("Deleted."))
    except actions.NotFound as gone:
        messages.info(request, str(gone))
    return redirect(reverse("files:memory", query={"app": app, "page": form.cleaned_data["page"] or 1}))
