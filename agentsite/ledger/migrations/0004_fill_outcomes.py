"""Derives fork families, each audited call's outcome, and the mark of an edit from the rows that exist."""

import json
from typing import Any

from django.db import migrations
from django.db.models import BigIntegerField, F, OuterRef, Subquery
from django.db.models.functions import Coalesce


def fill_families(apps: Any, schema_editor: Any) -> None:
    sessions = apps.get_model("ledger", "Session").objects
    roots: dict[int, int] = {}
    # A fork is newer than its source, so the source's root is known by then.
    for pk, source in sessions.exclude(forked_from=None).order_by("pk").values_list("pk", "forked_from"):
        roots[pk] = roots.get(source, source)
        sessions.filter(pk=pk).update(root_id=roots[pk])
    root = Subquery(sessions.filter(pk=OuterRef("session")).values("root_id"))
    apps.get_model("ledger", "Approval").objects.update(
        family_id=Coalesce(root, F("session_id"), output_field=BigIntegerField())
    )


def fill_outcomes(apps: Any, schema_editor: Any) -> None:
    approvals = apps.get_model("ledger", "Approval").objects.filter(kind__in=["approval", "unknown_outcome"])
    calls = apps.get_model("ledger", "ToolCall").objects
    by_call: dict[tuple[int | None, str], list[Any]] = {}
    for approval in approvals.defer("args", "payload", "result").order_by("created_at"):
        by_call.setdefault((approval.session_id, approval.call_id), []).append(approval)

    edits = {}
    for (session_id, call_id), requests in by_call.items():
        call = calls.filter(session=session_id, call_id=call_id).first() if session_id else None
        outcome = _outcome_of_call(call) if call else _outcome_of_deleted_call(requests[-1])
        approvals.filter(pk__in=[each.pk for each in requests]).update(outcome=outcome)
        approved = [each for each in requests if each.status == "approved"]
        if edited := [each for each in approved if each.edited_args is not None]:
            earlier = approved[: approved.index(edited[-1])]
            approvals.filter(pk__in=[each.pk for each in earlier]).update(outcome="voided")
            edits[call_id] = [each.edited_args for each in edited]

    # By id alone: a fork's copy of a call has the same id, and no approvals.
    for pk, call_id in list(calls.filter(body__contains='"approval_id"').values_list("pk", "call_id")):
        if call_id in edits:
            body = json.loads(calls.get(pk=pk).body)
            if body["args"] in edits[call_id]:  # else the edit is still in the inbox
                body["edits"] = edits[call_id].index(body["args"]) + 1
                calls.filter(pk=pk).update(body=json.dumps(body, ensure_ascii=False, separators=(",", ":")))


def _outcome_of_call(call: Any) -> str:
    verdict = (call.settlement or {}).get("verdict")
    if verdict == "did_not_happen":
        return "not_run"
    if verdict == "happened" or (call.status == "ok" and json.loads(call.body).get("attempts")):
        return "succeeded"
    outcomes = {"started": "running", "detached": "running", "error": "failed", "unknown": "unknown"}
    return outcomes.get(call.status, "not_run")


def _outcome_of_deleted_call(last_request: Any) -> str:
    """Only the last decision is left, and a permission to run does not say what came of it."""
    if last_request.status == "happened":
        return "succeeded"
    never_ran = last_request.kind == "approval" and last_request.status != "approved"
    return "not_run" if never_ran or last_request.status == "did_not_happen" else "unknown"


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_outcomes_and_receipts")]

    operations = [
        migrations.RunPython(fill_families, migrations.RunPython.noop),
        migrations.RunPython(fill_outcomes, migrations.RunPython.noop),
    ]
