"""The runtime's four stores, on the ORM. A key's app and user must exist."""

from agentsite.ledger.stores.artifacts import DjangoArtifactStore
from agentsite.ledger.stores.memory import DjangoMemoryStore
from agentsite.ledger.stores.sessions import DjangoCheckpointStore, DjangoSessionStore

__all__ = ["DjangoArtifactStore", "DjangoCheckpointStore", "DjangoMemoryStore", "DjangoSessionStore"]
