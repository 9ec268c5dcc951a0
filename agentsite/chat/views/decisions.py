import json
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from agentsite.chat.views.base import Request, typed, view
from agentsite.rendering.confirmations import confirmation
from agentsite.turns import actions


@view("POST")
def decide(request: Request, approval_id: str) -> HttpResponse:
    decision = request.POST.get("decision", "")
    approval = actions.decide(
        request.user,
        approval_id,
        decision,
        args=_arguments(typed(request, "args")) if decision == "approve" else None,
        result=typed(request, "answer") or None,
        reason=typed(request, "reason"),
    )
    return render(request, "chat/decided.html", {"confirmation": confirmation(approval)})


def _arguments(text: str) -> dict[str, Any] | None:
    if not text.strip():
        return None
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise actions.Invalid(_("The arguments are not valid JSON: %(cause)s") % {"cause": error}) from None
    if not isinstance(arguments, dict):
        raise actions.Invalid(_("The arguments must be a JSON object."))
    return arguments
