"""`up --reload`: reads the agents folder again when it changes.

The process goes on, so a running turn keeps the code that it began with, and the built-in model stays loaded.
"""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path

from django.conf import settings
from django.core.management import CommandError
from django.db import connections

from agentsite.catalog import discovery

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.3
WATCHED = (".py", ".md")  # instructions and skills are often Markdown

Snapshot = dict[Path, tuple[int, int]]  # each file's time of change, and its size


class Reloader:
    """Make it before the folder is first read, so that no edit falls in between."""

    def __init__(self) -> None:
        folder = settings.AGENTSITE_AGENTS_DIR
        if folder is None or not folder.is_dir():
            raise CommandError("--reload watches AGENTSITE_AGENTS_DIR. Set it to the folder of your agents.")
        self._folder: Path = folder
        self._loaded = _snapshot(folder)
        self._stopping = threading.Event()

    @contextmanager
    def watching(self) -> Iterator[None]:
        threading.Thread(target=self._watch, name="reloader", daemon=True).start()
        try:
            yield
        finally:
            self._stopping.set()

    def _watch(self) -> None:
        seen = self._loaded
        while not self._stopping.wait(POLL_SECONDS):
            earlier, seen = seen, _snapshot(self._folder)
            if seen == earlier and seen != self._loaded:  # an editor may save in several steps
                try:
                    self._reload(seen)
                except BaseException:  # an agent file may raise anything
                    logger.exception("The agents could not be reloaded. Save a file to try again.")
                finally:
                    connections.close_all()

    def _reload(self, now: Snapshot) -> None:
        changed = sorted({file for file, _ in now.items() ^ self._loaded.items()})
        self._loaded = now
        for file in changed:  # Python takes bytecode as fresh if the size and the second are the same
            with suppress(OSError):
                os.unlink(cache_from_source(file))
        discovery.sync_apps(keep_working=True)
        names = ", ".join(str(file.relative_to(self._folder)) for file in changed)
        print(f"Reloaded the agents, after a change to {names}", flush=True)


def _snapshot(folder: Path) -> Snapshot:
    found = {}
    for directory, subfolders, files in os.walk(folder):
        subfolders[:] = [name for name in subfolders if _may_hold_agents(Path(directory, name))]
        for file in (Path(directory, name) for name in files if name.endswith(WATCHED)):
            with suppress(OSError):  # it was just removed
                status = file.stat()
                found[file] = status.st_mtime_ns, status.st_size
    return found


def _may_hold_agents(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in ("__pycache__", "node_modules"):
        return False
    return folder != settings.AGENTSITE_DATA_DIR and not os.path.exists(folder / "pyvenv.cfg")
