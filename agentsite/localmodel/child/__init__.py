"""The process that fetches, converts and serves the model. It needs the extra `local`, and no Django."""

from collections.abc import Callable

Report = Callable[[str, float], None]  # a stage, and how much of it is done, from 0 to 1


class UnusableModel(Exception):
    """The model that was named cannot be served. The message says why."""
