"""An operator's controls over one session. They are shown by including console/controls.html."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.text import normalize_newlines
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import trigger_client_event

from agentsite.console.permissions import actor, log_control, operates, operators_only
from agentsite.ledger import models as rows
from agentsite.turns import actions
from agentsite.turns.status import status_of
from runtime.errors import SessionNotFound


@require_safe
def state(request: HttpRequest, pk: int) -> HttpResponse:
    try:
        status = status_of(pk)
    except SessionNotFound:
        raise Http404 from None
    return render(request, "console/live/state.html", {"status": status, "operates": operates(request)})


@require_POST
@operators_only
def control(request: HttpRequest, pk: int) -> HttpResponse:
    session = get_object_or_404(rows.Session, pk=pk)
    try:
        done = _do(request, pk)
    except actions.Refused as refusal:
        response = render(request, "console/live/outcome.html", {"refusal": refusal}, status=refusal.status)
    else:
        log_control(request, session, done)
        context = {"session": session, "done": done, "sent": request.POST["do"] == "preempt"}
        response = render(request, "console/live/outcome.html", context)
    return trigger_client_event(response, "changed")


def _do(request: HttpRequest, pk: int) -> str:
    """Returns what was done, in words."""
    operator, form = actor(request), request.POST
    seen_turn = form.get("turn") or None  # so that a click meant for one turn never ends the next
    seen_version = form.get("seen_version")
    match form.get("do"):
        case "stop" | "stop_safely" as how:
            now = how == "stop"
            if not actions.cancel(
                operator, pk, "immediate" if now else "after_tools", seen_turn=seen_turn, as_operator=True
            ):
                raise actions.Conflict(_("That turn has ended already."))
            return _("Stopped the turn.") if now else _("Asked the turn to stop at a safe point.")
        case "pause":
            actions.pause(operator, pk, seen_version=seen_version, as_operator=True)
            return _("Paused the session.")
        case "resume":
            actions.resume(operator, pk, seen_version=seen_version, as_operator=True)
            return _("Resumed the session.")
        case "retry":
            actions.retry(operator, pk, seen_version=seen_version, as_operator=True)
            return _("Retried the failed turn.")
        case "preempt":
            text, key = normalize_newlines(form.get("text", "")), form.get("key")
            actions.send(operator, pk, text, mode="preempt", key=key, seen_turn=seen_turn, as_operator=True)
            return _("Sent a message as an operator.")
    raise actions.Invalid(_("There is no such control."))
