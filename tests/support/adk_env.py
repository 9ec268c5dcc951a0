"""Google's ADK, in a Python environment of its own. It is a peer to compare with, and never a dependency.

    python -m tests.support.adk_env     # makes the environment if need be, and prints its folder

It is made once, in the user's cache folder or in ADK_ENV.
"""

import os
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.environment import free_port
from tests.support.peer_env import peer_env
from tests.support.waiting import wait_until

# With the drivers for its PostgreSQL sessions (postgresql+asyncpg://) and its own OpenAI adapter.
PACKAGES = ("google-adk[openai]==2.17.1", "sqlalchemy[asyncio]>=2,<3", "asyncpg")


def adk_env():
    return peer_env("adk", PACKAGES)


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
