"""The chaos run's app. Its tools keep their own record of what they did, outside the database."""

import asyncio
import os
import time

from django.conf import settings

from runtime import Approval, LlmAgent, tool

PAUSE_SECONDS = 0.15  # on each side of an effect, so that faults land on both


def take_effect(label: str) -> None:
    with (settings.AGENTSITE_DATA_DIR / "effects").open("a") as effects:
        effects.write(f"{label} {os.getpid()}\n")


@tool(effect="read")
async def look(label: str) -> str:
    """Read something."""
    await asyncio.sleep(PAUSE_SECONDS)
    return label


@tool
def write(label: str) -> str:
    """Change something."""
    time.sleep(PAUSE_SECONDS)
    take_effect(label)
    time.sleep(PAUSE_SECONDS)
    return label


@tool(approval=Approval(by="user"))
async def pay(label: str) -> str:
    """Change something, if the user approves."""
    await asyncio.sleep(PAUSE_SECONDS)
    take_effect(label)
    await asyncio.sleep(PAUSE_SECONDS)
    return label


root_agent = LlmAgent("clerk", tools=[look, write, pay])
