"""One request's page, and the decisions. Who may decide is the request's policy, which the action checks."""

from collections import Counter
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.text import normalize_newlines
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views.decorators.http import require_http_methods, require_POST

from agentsite.console.approvals import requests
from agentsite.console.approvals.editing import ArgumentsForm
from agentsite.console.approvals.inbox import leading_up_to
from agentsite.console.pages import back, page
from agentsite.console.permissions import actor, log_control
from agentsite.ledger import models as rows
from agentsite.turns import actions

MAX_AT_ONCE = 100


@require_http_methods(["GET", "HEAD", "POST"])
def approval(request: HttpRequest, pk: str) -> HttpResponse:
    editing = "edit" in request.POST
    form = ArgumentsForm(_load(request, pk).approval.args or {}, request.POST if editing else None)
    refusal = None
    if request.method == "POST":
        try:
            if editing and not form.is_valid():
                raise actions.Invalid(_("Correct the arguments below."))
            decided = _decide(request, pk, form.edited() if editing else None)
        except actions.Refused as refused:
            refusal = refused
        else:
            messages.success(request, f"{decided.tool}: {decided.get_status_display()}")
            return back(request, "admin:console_inbox")
    item = _load(request, pk)
    context = {
        "title": str(item.approval),
        "item": item,
        "form": form,
        "refusal": refusal,
        "typed": request.POST,
        "next": request.POST.get("next", ""),
        "conversation": leading_up_to(item.approval),
    }
    return page(request, "console/approvals/approval.html", context, refusal.status if refusal else 200)


@require_POST
def decide_several(request: HttpRequest) -> HttpResponse:
    """Each stands alone: one that is refused does not hold back the rest."""
    ids = list(dict.fromkeys(request.POST.getlist("chosen")))
    if request.POST.get("decision") not in ("approve", "deny"):
        messages.error(request, _("Several requests at once can only be approved or denied."))
    elif not 0 < len(ids) <= MAX_AT_ONCE:
        messages.error(request, _("Choose 1 to %(limit)d requests.") % {"limit": MAX_AT_ONCE})
    else:
        _decide_each(request, ids)
    return back(request, "admin:console_inbox")


def _decide_each(request: HttpRequest, ids: list[str]) -> None:
    refusals: Counter[str] = Counter()
    for pk in ids:
        try:
            _decide(request, pk)
        except actions.Refused as refused:
            refusals[str(refused)] += 1
    if done := len(ids) - refusals.total():
        if request.POST["decision"] == "approve":
            text = ngettext("%(count)d request was approved.", "%(count)d requests were approved.", done)
        else:
            text = ngettext("%(count)d request was denied.", "%(count)d requests were denied.", done)
        messages.success(request, text % {"count": done})
    for cause, count in refusals.items():
        text = ngettext(
            "%(count)d was left as it is. %(cause)s", "%(count)d were left as they are. %(cause)s", count
        )
        messages.error(request, text % {"count": count, "cause": cause})


def _decide(request: HttpRequest, pk: str, args: dict[str, Any] | None = None) -> rows.Approval:
    reason, result = (normalize_newlines(request.POST.get(name, "")) for name in ("reason", "result"))
    decision = request.POST.get("decision", "")
    decided = actions.decide(actor(request), pk, decision, args=args, result=result or None, reason=reason)
    log_control(request, decided, decided.get_status_display())
    return decided


def _load(request: HttpRequest, pk: str) -> requests.Request:
    if found := requests.load(actor(request), [pk]):
        return found[0]
    raise Http404
