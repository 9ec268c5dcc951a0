"""Usage by day, app and model. Workers store the totals of past days; later days are read from the ledger."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Count, F, Max, Q, Sum
from django.db.models.functions import TruncDate
from django.dispatch import receiver
from django.utils import timezone

from agentsite import lifecycle
from agentsite.console.models import DayTotal
from agentsite.ledger import database
from agentsite.ledger import models as rows
from agentsite.turns import loop

logger = logging.getLogger(__name__)

LONGEST_DAYS = 90
RECOUNTED_DAYS = 3  # a turn that waited may end days after the day that it is counted in
STORE_EVERY_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Figures:
    turns: int
    failed: int
    finished: int
    seconds: float
    tokens: int
    cost: Decimal

    @classmethod
    def of(cls, totals: Iterable[DayTotal]) -> "Figures":
        totals = list(totals)
        sums: dict[str, Any] = {name: sum(getattr(total, name) for total in totals) for name in _SUMMED}
        return cls(**sums)

    @property
    def latency(self) -> float:
        return self.seconds / self.finished if self.finished else 0


_SUMMED = [field.name for field in fields(Figures)]


def since(first: date) -> list[DayTotal]:
    stored = list(DayTotal.objects.filter(day__gte=first))
    unread = max((total.day + timedelta(days=1) for total in stored), default=first)
    return stored + _count(unread, timezone.localdate())


def store_past_days() -> None:
    """Any number of workers may do this at once."""
    today = timezone.localdate()
    last = DayTotal.objects.aggregate(day=Max("day"))["day"] or date.min
    first = min(max(last, today - timedelta(days=LONGEST_DAYS)), today - timedelta(days=RECOUNTED_DAYS))
    DayTotal.objects.bulk_create(
        _count(first, today - timedelta(days=1)),
        batch_size=500,
        update_conflicts=True,
        unique_fields=["day", "app", "model"],
        update_fields=_SUMMED,
    )


def _count(first: date, last: date) -> list[DayTotal]:
    zone = timezone.get_current_timezone()
    period = datetime.combine(first, time.min, zone), datetime.combine(last, time.max, zone)
    finished = Q(status="finished", error_kind="")
    turns = (
        rows.Turn.objects.filter(started_at__range=period, inherited=False)
        .values("model", day=TruncDate("started_at"), app=F("session__app__name"))
        .annotate(
            turns=Count("pk"),
            failed=Count("pk", filter=Q(status="failed")),
            finished=Count("pk", filter=finished),
            work=Sum("worked", filter=finished, default=timedelta()),
        )
    )
    usage = (
        rows.Event.objects.filter(created_at__range=period, model__gt="")
        .values("model", day=TruncDate("created_at"), app=F("session__app__name"))
        .annotate(tokens=Sum("prompt_tokens") + Sum("output_tokens"), paid=Sum("cost", default=0))
    )
    merged: dict[tuple[date, str, str], dict[str, Any]] = {}
    for row in [*map(dict, turns), *map(dict, usage)]:
        merged.setdefault((row["day"], row["app"], row["model"]), {}).update(row)
    return [
        DayTotal(seconds=row.pop("work", timedelta()).total_seconds(), cost=row.pop("paid", 0), **row)
        for _key, row in sorted(merged.items())  # in one order, so that two workers cannot deadlock
    ]


async def _store_periodically() -> None:
    while True:
        try:
            await database.run(store_past_days)
        except Exception as error:
            logger.warning("The dashboard's totals were not stored: %r", error)
        await asyncio.sleep(STORE_EVERY_SECONDS)


@receiver(lifecycle.worker_started)
def _start(**kwargs: Any) -> None:
    loop.call(lambda: loop.spawn(_store_periodically()))
