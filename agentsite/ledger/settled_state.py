"""Logs the state changes of a call that is settled as "happened". Its turn cannot, as it may have ended."""

import logging
from dataclasses import replace

from django.db import transaction

from agentsite.ledger import calls, locking, log, state, steps
from agentsite.ledger import models as rows
from runtime.calls import LateResult, ToolCall
from runtime.errors import SessionNotFound, StateConflict
from runtime.state import StateChange, lasting
from runtime.stores.sessions import Step

logger = logging.getLogger(__name__)


def store(session: rows.Session, call: ToolCall, change: StateChange) -> None:
    """The caller holds the session's lock. Raises StateConflict."""
    # Lock the shared keys before reading them, as a step that writes them does.
    writing = Step(checkpoint=steps.checkpoint_of(session), events=[call.state_event(change.values)])
    state.lock_and_check(session, writing)
    if values := lasting(change.merged_into(state.whole_state(session))):
        log.append(session, [call.state_event(values)])
        session.version += 1
        session.save(update_fields=["last_seq", "state", "version"])


@transaction.atomic
def note_late_result(session_id: int, call_id: str, late: LateResult) -> None:
    """Store a late result. If its call was settled as "happened" with no state, store its changes now."""
    try:
        session = locking.locked(session_id)
    except SessionNotFound:
        return
    first_report = session.calls.filter(call_id=call_id, late_result__isnull=True).first()
    if late.state and first_report and _awaits_state(call := first_report.parsed):
        try:
            with transaction.atomic():
                store(session, call, late.state)
        except StateConflict as conflict:
            logger.warning("Call %s reported state too late to store all of it. %s", call_id, conflict)
            store(session, call, late.state.without(conflict.keys))
        late = replace(late, state=StateChange())  # or a turn that has yet to resume would log it again
    calls.note_late_result(session_id, call_id, late)


def _awaits_state(call: ToolCall) -> bool:
    settlement = call.settlement
    return settlement is not None and settlement.verdict == "happened" and settlement.state_delta is None
