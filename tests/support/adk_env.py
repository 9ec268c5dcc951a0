"""Google's ADK, in a Python environment of its own. It is a peer to compare with, and never a dependency.

    python -m tests.support.adk_env     # makes the environment if need be, and prints its folder

It is made once, in the user's cache folder or in ADK_ENV.
"""

import fcntl
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.environment import free_port
from tests.support.waiting import wait_until

# With the drivers for its PostgreSQL sessions (postgresql+asyncpg://) and its own OpenAI adapter.
PACKAGES = ("google-adk[openai]==2.17.1", "sqlalchemy[asyncio]>=2,<3", "asyncpg")


def adk_env():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("ADK_ENV") or cache / "agentsite" / "adk-env")
    folder.mkdir(parents=True, exist_ok=True)
    installed, wanted = folder / "installed.txt", "\n".join(PACKAGES)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != wanted:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, *PACKAGES], check=True)
            installed.write_text(wanted)
    return folder


@contextmanager
def adk_server(agents_dir, *arguments, log_file, env=None):
    """Run `adk api_server` on loopback for the length of the block. Gives its address and its process."""
    port = free_port()
    command = [
        adk_env() / "bin/adk",
        "api_server",
        "--port",
        str(port),
        "--no-reload",
        *arguments,
        agents_dir,
    ]
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, f"adk api_server ended:\n{log_file.read_text()}"
        try:
            return httpx.get(f"{url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with log_file.open("w") as log:
        process = subprocess.Popen(
            command, env=os.environ | (env or {}), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        wait_until(answers, "adk api_server to start", timeout=100)
        yield url, process
    finally:
        process.kill()
        process.wait()


if __name__ == "__main__":
    print(adk_env())
