from datetime import timedelta
from typing import Self

from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _

HEARTBEAT = timedelta(seconds=5)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def live(self) -> Self:
        return self.filter(seen_at__gt=Now() - 3 * HEARTBEAT)


class Worker(models.Model):
    """Only for people and metrics to look at. Recovery goes by leases."""

    name = models.CharField(_("name"), primary_key=True, max_length=100)
    started_at = models.DateTimeField(_("started"), db_default=Now())
    seen_at = models.DateTimeField(_("last seen"))
    turns = models.IntegerField(_("running turns"))

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name
