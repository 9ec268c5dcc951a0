"""A Python environment for a peer: a product that we compare with, and never depend on."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path


def peer_env(name, packages):
    """Its folder. It is made once, in the user's cache folder or in NAME_ENV."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get(f"{name.upper()}_ENV") or cache / "agentsite" / f"{name}-env")
    folder.mkdir(parents=True, exist_ok=True)
    installed, wanted = folder / "installed.txt", "\n".join(packages)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != wanted:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, *packages], check=True)
            installed.write_text(wanted)
    return folder
