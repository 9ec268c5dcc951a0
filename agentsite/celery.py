"""The Celery application. It finds each app's `tasks.py`."""

import os
from typing import Any

import django
from celery import Celery
from django.utils.module_loading import import_string

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentsite.settings")


class SiteCelery(Celery):  # type: ignore[misc]
    def Worker(self, **options: Any) -> Any:
        """`celery worker` calls this. Celery's own class would take tasks and run no turn."""
        django.setup()
        return import_string("agentsite.serving.worker.CommandLineWorker")(**options)


app = SiteCelery("agentsite")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()  # the "current" application is per thread, and tasks are sent from many
