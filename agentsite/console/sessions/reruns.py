"""Starts re-runs, and shows each beside its record."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from pydantic import TypeAdapter

from agentsite.catalog.models import LanguageModel
from agentsite.console.pages import Done, act_once
from agentsite.console.permissions import actor, log_control, operators_only
from agentsite.console.sessions.pages import session_or_404, show, url
from agentsite.ledger import models as rows
from agentsite.turns import actions
from agentsite.turns.actions.reruns import MAX_TURNS
from agentsite.turns.rerun.comparison import ComparedTurn

TURNS_PER_PAGE = 20
LISTED = 50

_TURNS = TypeAdapter(list[ComparedTurn])


class RerunForm(forms.Form):
    model = forms.ModelChoiceField(
        LanguageModel.objects.select_related("provider"),
        label=_("Model"),
        required=False,
        empty_label=_("As the app has it today"),
    )
    instruction = forms.CharField(
        label=_("Instruction"),
        required=False,
        widget=forms.Textarea({"rows": 5}),
        help_text=_("Leave it empty for today's. Placeholders are filled from the state."),
    )
    agent = forms.CharField(
        label=_("Agent that gets the instruction"),
        required=False,
        max_length=64,
        help_text=_("Leave it empty for the first agent that has one."),
    )
    turn_limit = forms.IntegerField(label=_("Turns, from the first"), min_value=1, max_value=MAX_TURNS)
    ignore_wording = forms.BooleanField(label=_("Ignore the wording of replies"), required=False)


def reruns(request: HttpRequest, pk: int) -> HttpResponse:
    session = session_or_404(pk)
    if request.method == "POST":
        return _start(request, session)
    turns = min(session.turns.count(), MAX_TURNS) or 1
    return _list(request, session, RerunForm(initial={"turn_limit": turns}, label_suffix=""))


def rerun(request: HttpRequest, pk: int, rerun_id: int) -> HttpResponse:
    session = session_or_404(pk)
    rerun = get_object_or_404(session.reruns, pk=rerun_id)
    turns = _TURNS.validate_python(rerun.result)
    first = next((turn for turn in turns if turn.first_difference), None)
    first_page = (first.number - 1) // TURNS_PER_PAGE + 1 if first else 1
    return show(
        request,
        "rerun",
        session,
        session=session,
        rerun=rerun,
        first=first,
        first_pair=first and first.first_difference,
        first_page=first_page,
        tokens=sum(turn.tokens for turn in turns),
        page=Paginator(turns, TURNS_PER_PAGE).get_page(request.GET.get("page", first_page)),
    )


@require_POST
@operators_only
def stop(request: HttpRequest, pk: int, rerun_id: int) -> HttpResponse:
    session = session_or_404(pk)
    rerun = get_object_or_404(session.reruns, pk=rerun_id)
    try:
        actions.stop_rerun(actor(request), rerun.pk)
    except actions.Refused as refusal:
        messages.error(request, str(refusal))
    else:
        done = _("Stopped re-run %(number)d.") % {"number": rerun.pk}
        log_control(request, session, done)
        messages.success(request, done)
    return redirect(url("rerun", pk, rerun.pk))


@operators_only
def _start(request: HttpRequest, session: rows.Session) -> HttpResponse:
    form = RerunForm(request.POST, label_suffix="")
    if not form.is_valid():
        return _list(request, session, form, status=400)

    def act() -> Done:
        rerun = actions.start_rerun(actor(request), session.pk, **form.cleaned_data)
        done = _("Started re-run %(number)d.") % {"number": rerun.pk}
        log_control(request, session, done)
        return Done(f"{session.public_id}: {done}", url("rerun", session.pk, rerun.pk))

    try:
        return act_once(request, act)
    except actions.Refused as refusal:
        form.add_error(None, str(refusal))
        return _list(request, session, form, status=refusal.status)


def _list(request: HttpRequest, session: rows.Session, form: RerunForm, **response: Any) -> HttpResponse:
    earlier = session.reruns.defer("result").order_by("-pk")[:LISTED]
    return show(request, "reruns", session, session=session, form=form, reruns=earlier, **response)
