"""The apps and tools that this process has in code: what is registered, and the agents folder."""

import logging
import threading

from django.conf import settings

from agentsite.catalog import registry
from agentsite.catalog.agent_files import AgentFiles, read_folder
from agentsite.catalog.registry import CodeApp
from runtime.tools.base import Tool

logger = logging.getLogger(__name__)

_lock = threading.RLock()
_files: AgentFiles | None = None


def files(*, again: bool = False) -> AgentFiles:
    global _files
    with _lock:
        if _files is None or again:
            _files = _read()
        return _files


def examples() -> dict[str, CodeApp]:
    return registry.examples if settings.AGENTSITE_EXAMPLES else {}


def tools() -> dict[str, Tool]:
    """Those that an administrator can give to an app."""
    return registry.tools | files().tools


def _read() -> AgentFiles:
    if (folder := settings.AGENTSITE_AGENTS_DIR) is None:
        return AgentFiles()
    if not folder.is_dir():
        logger.error("AGENTSITE_AGENTS_DIR is %s, which is not a folder.", folder)
        return AgentFiles()
    found = read_folder(folder)
    for name, error in found.errors.items():
        logger.error("App %s cannot load. %s", name, error)
    return found
