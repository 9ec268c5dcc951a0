from ninja import Query, Router

from agentsite.api import inputs, outputs
from agentsite.api.auth import Request
from agentsite.ledger import models as rows
from agentsite.turns import actions

router = Router(tags=["Approvals"])


@router.get("/approvals", response=list[outputs.Approval])
def list_approvals(request: Request, page: Query[inputs.Page]) -> list[outputs.Approval]:
    """What the caller can decide now, oldest first."""
    waiting = actions.waiting_for(request.auth)[page.offset : page.offset + page.limit]
    return [_shown(approval) for approval in waiting]


@router.post("/approvals/{approval_id}", response=outputs.Approval)
def decide(request: Request, approval_id: str, body: inputs.Verdict) -> outputs.Approval:
    """The first decision stands. A later one gets 409, and is told whose it was."""
    approval = actions.decide(
        request.auth, approval_id, body.decision, args=body.args, result=body.result, reason=body.reason or ""
    )
    return _shown(approval)


def _shown(approval: rows.Approval) -> outputs.Approval:
    return {
        "id": approval.id,
        "kind": approval.kind,
        "status": str(approval.status),
        "appName": approval.app_name,
        "userId": approval.username,
        "sessionId": approval.session_public_id,
        "agentPath": approval.run_path,
        "tool": approval.tool,
        "args": approval.final_args,
        "payload": approval.payload,
        "createTime": approval.created_at.timestamp(),
        "expireTime": approval.expires_at.timestamp() if approval.expires_at else None,
    }
