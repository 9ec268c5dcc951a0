"""Serves static files from their source folders, ahead of Django's middleware, with no collectstatic step."""

from typing import Any

from django.conf import settings
from django.contrib.staticfiles import finders
from servestatic import ServeStaticASGI


def with_static_files(application: Any) -> ServeStaticASGI:
    # The files are listed once, so any other request costs one dictionary lookup.
    server = ServeStaticASGI(application, autorefresh=settings.DEBUG, max_age=0 if settings.DEBUG else 60)
    folders = dict.fromkeys(
        storage.location for finder in finders.get_finders() for _, storage in finder.list([])
    )
    for folder in reversed(folders):  # the last one added wins, and in Django the first does
        server.add_files(folder, prefix=settings.STATIC_URL)
    return server
