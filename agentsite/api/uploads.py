"""A file may take a minute to read, and every other request needs the database's threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from agentsite.ledger import database

T = TypeVar("T")

_threads = ThreadPoolExecutor(2, thread_name_prefix="upload")


async def on_upload_thread(action: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_threads.submit(database.with_connection, action))
