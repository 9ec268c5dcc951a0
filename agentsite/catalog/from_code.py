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


def files() -> AgentFiles:
    global _files
    with _lock:
        if _files is None:
            _files = _read()
        return _files


def read_again(*, keep_working: bool = False) -> AgentFiles:
    """With `keep_working`, a file that no longer loads keeps the app and the tools that it last gave."""
    global _files
    with _lock:
        before, _files = _files, _read()
        if keep_working and before and _files.errors:
            _files.tools = before.tools | _files.tools
            for name in sorted(_files.errors.keys() & before.apps.keys()):
                logger.error("App %s keeps its last version that loaded. %s", name, _files.errors.pop(name))
                _files.apps[name] = before.apps[name]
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
    return read_folder(folder)
