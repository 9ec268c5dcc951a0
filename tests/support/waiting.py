import asyncio
import inspect
import time


def wait_until(condition, what=None, timeout=60):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        _check_deadline(deadline, what or condition)
        time.sleep(0.02)
    return value


async def async_wait_until(condition, what=None, timeout=60):
    """`wait_until` for async tests. The condition may be sync or async."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        _check_deadline(deadline, what or condition)
        await asyncio.sleep(0.01)


def _check_deadline(deadline, what):
    if time.monotonic() > deadline:
        raise AssertionError(f"Timed out waiting for {what}")
