"""The runtime's artifact and memory stores, on the ORM. A key's app and user must exist."""

from agentsite.ledger.stores.artifacts import DjangoArtifactStore
from agentsite.ledger.stores.memory import DjangoMemoryStore

__all__ = ["DjangoArtifactStore", "DjangoMemoryStore"]
