"""What the console's view functions share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _

from agentsite.console.permissions import actor
from agentsite.turns import actions


class Done(NamedTuple):
    confirmation: str  # names what was acted on
    next_url: str


def page(request: HttpRequest, template: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    return render(request, template, admin.site.each_context(request) | context, status=status)


def act_once(request: HttpRequest, act: Callable[[], Done]) -> HttpResponse:
    """Act once for the form's key (console/form_key.html). A repeat is told what the first request did."""
    (confirmation, next_url), repeated = actions.once(actor(request), request.POST.get("form_key"), act)
    messages.success(request, confirmation)
    if repeated:
        messages.info(request, _("That form had been sent already, so nothing more was done."))
    return HttpResponseRedirect(next_url)


def back(request: HttpRequest, otherwise: str) -> HttpResponse:
    """Redirect to the page that the form came from, with its filters."""
    target = request.POST.get("next", "")
    if target.startswith("/") and url_has_allowed_host_and_scheme(target, None):
        return HttpResponseRedirect(target)
    return redirect(otherwise)
