from typing import Any

from ninja import Path, Router

from agentsite.api.auth import Request
from agentsite.api.inputs import SESSION, SessionPath
from agentsite.ledger.export import export_for
from agentsite.turns import actions

router = Router(tags=["Sessions"])


@router.get(f"{SESSION}/export", response=dict[str, Any])
def export_session(request: Request, at: Path[SessionPath]) -> dict[str, Any]:
    """The session as `agentsite replay` reads it. Only an operator gets every value of `ctx.record`."""
    return export_for(request.auth, actions.own_session(request.auth, at.key))
