"""The statements of every turn, built once: the ORM takes longer to build one than to run it."""

from agentsite.prepared.queries import Query
from agentsite.prepared.writes import Batch, delete, insert, save, update

__all__ = ["Batch", "Query", "delete", "insert", "save", "update"]
