"""Arguments that approvers edited. The log has the model's originals, and call rows have the edits."""

from typing import Any

from agentsite.ledger import models as rows

Edits = dict[str, dict[str, Any]]  # by call id


def edits_in(session_id: int) -> Edits:
    # The text match only narrows the rows that are parsed.
    candidates = rows.ToolCall.objects.filter(session=session_id, body__contains='"edits":')
    return {row.call_id: row.parsed.args for row in candidates if row.parsed.edits}
