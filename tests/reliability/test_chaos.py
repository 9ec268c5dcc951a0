"""The chaos run in short, and proof that its checker sees each broken promise."""

from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.chaos import faults
from benchmarks.chaos.checker import Evidence, Transcript, check
from benchmarks.chaos.people import Message
from benchmarks.chaos.run import run
from runtime.events import USER, Event
from runtime.parts import FunctionCall, FunctionResponse


@pytest.mark.production_only
@pytest.mark.timeout(400)
def test_a_short_chaos_run_breaks_no_promise(tmp_path):
    report = run(tmp_path, seed=1, turns=60, faults=faults.plan(1, len(faults.DECK)))

    assert {kind: cases for kind, cases in report.violations.items() if cases} == {}
    assert report.counts["Messages accepted"] >= 60
    assert report.counts["Effects"] > 0


def test_a_seed_fixes_the_faults_and_one_deck_holds_every_kind():
    plan = faults.plan(7, len(faults.DECK))
    assert plan == faults.plan(7, len(plan)) != faults.plan(8, len(plan))
    assert sorted(fault.name for fault in plan) == sorted(faults.DECK)


def evidence_of_one_payment():
    events = [
        Event.say("Pay.", author=USER, seq=1),
        Event(content=[FunctionCall("pay", {"label": "pay-1"}, "c")], seq=2),
        Event(content=[FunctionResponse("c", "pay")], seq=3),
        Event.say("Paid.", seq=4),
    ]
    session = Transcript("ann", [Message("Pay.", "Paid.")], events, [1, 2, 3, 4], stuck=False)
    return Evidence([session], Counter(["pay-1"]), {"pay-1"}, [])


def skip_a_number(evidence, session):
    session.events[-1] = replace(session.events[-1], seq=5)
    session.streamed[-1] = 5


@pytest.mark.parametrize(
    ("spoil", "violations"),
    [
        (lambda evidence, session: None, []),
        (lambda evidence, session: session.messages.append(Message("More.", "Yes.")), ["Messages lost"]),
        (lambda evidence, session: (session.events.pop(), session.streamed.pop()), ["Messages lost"]),
        (lambda evidence, session: evidence.effects.update(["pay-1"]), ["Effects repeated"]),
        (lambda evidence, session: evidence.approved.clear(), ["Unapproved runs"]),
        (skip_a_number, ["Gaps in a log"]),
        (lambda evidence, session: setattr(session, "stuck", True), ["Stuck sessions"]),
        (lambda evidence, session: evidence.effects.clear(), ["Untrue tool results"]),
        (lambda evidence, session: session.streamed.append(4), ["Streams with a gap or a repeat"]),
        (lambda evidence, session: evidence.refusals.append("No."), ["Requests the provider refused"]),
    ],
)
def test_the_checker_names_what_was_broken(spoil, violations):
    evidence = evidence_of_one_payment()
    spoil(evidence, evidence.transcripts[0])
    assert [kind for kind, cases in check(evidence).items() if cases] == violations
