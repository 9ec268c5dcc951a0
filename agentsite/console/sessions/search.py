"""Finds sessions.

Text has no index, since one would slow every step of every turn. A search reads a bounded batch of the
sessions that pass the other filters, newest first, and offers to continue from there.
"""

from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from django import forms
from django.db.models import Min, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agentsite.catalog.models import App
from agentsite.console.sessions.pages import show
from agentsite.console.sessions.timeline import place_of
from agentsite.ledger import models as rows
from agentsite.ledger.models.sessions import TurnStatus

PAGE_SIZE = 50
SEARCHED_SESSIONS = 2000
SEARCHED_EVENTS = 20_000


class SearchForm(forms.Form):
    text = forms.CharField(label=_("Text"), required=False, max_length=200, widget=forms.SearchInput)
    user = forms.CharField(label=_("User"), required=False, max_length=150)
    app = forms.ModelChoiceField(
        App.objects.order_by("title"),
        label=_("App"),
        required=False,
        to_field_name="name",
        empty_label=_("Any"),
    )
    status = forms.ChoiceField(
        label=_("Status"), required=False, choices=[("", _("Any")), *TurnStatus.choices]
    )
    since = forms.DateField(label=_("Active since"), required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label=_("Begun by"), required=False, widget=forms.DateInput({"type": "date"}))

    # The cursor: the last session that the previous page covered.
    past_time = forms.DateTimeField(required=False, widget=forms.HiddenInput)
    past_id = forms.IntegerField(required=False, widget=forms.HiddenInput)


@dataclass(frozen=True, slots=True)
class Found:
    sessions: list[tuple[rows.Session, str]]  # each with a link: to its first event that has the text, if any
    goes_on_past: tuple[datetime, int] | None = None


def sessions(request: HttpRequest) -> HttpResponse:
    form = SearchForm(request.GET, label_suffix="")
    if not form.is_valid():
        return show(request, "search", _("Sessions"), form=form, status=400)
    candidates, text = _filtered(form.cleaned_data), form.cleaned_data["text"]
    found = _with_text(candidates, text) if text else _page_of(candidates, {})
    return show(request, "search", _("Sessions"), form=form, found=found, text=text)


def _filtered(asked: dict[str, Any]) -> QuerySet[rows.Session]:
    conditions = {
        "user__username__iexact": asked["user"],
        "app": asked["app"],
        "turn_status": asked["status"],
        "updated_at__gte": _moment(asked["since"], time.min),
        "created_at__lte": _moment(asked["until"], time.max),
    }
    found = rows.Session.objects.filter(**{name: value for name, value in conditions.items() if value})
    if past := asked["past_time"]:
        found = found.filter(Q(updated_at__lt=past) | Q(pk__lt=asked["past_id"] or 0), updated_at__lte=past)
    return found.order_by("-updated_at", "-pk")


def _moment(day: date | None, at: time) -> datetime | None:
    if day is None:
        return None
    day = min(max(day, date(1970, 1, 2)), date(9000, 1, 1))  # extreme dates overflow in UTC
    return datetime.combine(day, at, timezone.get_current_timezone())


def _with_text(candidates: QuerySet[rows.Session], text: str) -> Found:
    batch: list[tuple[datetime, int]] = []
    events, has_more = 0, False
    newest = candidates.values_list("updated_at", "pk", "last_seq")[: SEARCHED_SESSIONS + 1]
    for updated_at, pk, size in newest:
        if has_more := len(batch) == SEARCHED_SESSIONS or events >= SEARCHED_EVENTS:
            break
        batch.append((updated_at, pk))
        events += size
    ids = [pk for _updated_at, pk in batch]
    matching = rows.Event.objects.filter(session__in=ids, text__icontains=text)
    hits = dict(matching.values("session").annotate(first=Min("seq")).values_list("session", "first"))
    named = Q(pk__in=ids) & (Q(title__icontains=text) | Q(public_id=text))
    found = _page_of(candidates.filter(named | Q(pk__in=hits)), hits)
    return Found(found.sessions, found.goes_on_past or (batch[-1] if has_more else None))


def _page_of(found: QuerySet[rows.Session], hits: dict[int, int]) -> Found:
    listed = list(found.select_related("app", "user").defer("state", "initial_state")[: PAGE_SIZE + 1])
    page = listed[:PAGE_SIZE]
    past = (page[-1].updated_at, page[-1].pk) if len(listed) > PAGE_SIZE else None
    return Found([(session, place_of(session, hits.get(session.pk))) for session in page], past)
