import platform
from collections.abc import Iterable, Iterator
from contextlib import suppress

from django.http import HttpRequest
from ninja import Router

from agentsite import __version__
from agentsite.api import outputs
from agentsite.api.auth import Request
from agentsite.catalog import building
from agentsite.catalog.access import apps_for
from agentsite.catalog.models import App

router = Router(tags=["Server"])


@router.get("/health", auth=None, response=dict[str, str])
def health(request: HttpRequest) -> dict[str, str]:
    return {"status": "ok"}


@router.get("/version", auth=None, response=dict[str, str])
def version(request: HttpRequest) -> dict[str, str]:
    return {"version": __version__, "language": "python", "language_version": platform.python_version()}


@router.get("/list-apps", response=list[str] | outputs.Apps)
def list_apps(request: Request, detailed: bool = False) -> list[str] | outputs.Apps:
    """The apps that the caller may use."""
    apps = apps_for(request.auth).order_by("name")
    return {"apps": list(_described(apps))} if detailed else [app.name for app in apps]


def _described(apps: Iterable[App]) -> Iterator[outputs.AppInfo]:
    for app in apps:
        with suppress(building.BrokenApp):
            yield {
                "name": app.name,
                "rootAgentName": building.load(app).agent.name,
                "description": app.description,
                "language": "python",
                "isComputerUse": False,
            }
