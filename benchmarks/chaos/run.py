"""Sets the people to work, spreads the faults over their turns, and gathers the evidence."""

import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos.checker import Evidence, Transcript, check
from benchmarks.chaos.faults import Fault, Saboteur
from benchmarks.chaos.people import Operator, User
from benchmarks.chaos.stage import Stage, retry_on_outage, running_site
from runtime.events import Event

USERS = 16
FAULTS_AT_ONCE = 2


@dataclass
class Report:
    violations: dict[str, list[str]]
    counts: dict[str, int]


class Pace:
    """Users start no more turns than the faults have kept up with, so the last fault still meets work."""

    def __init__(self, total: int) -> None:
        self._total, self._allowed, self._started = total, 0, 0
        self._changed = threading.Condition()

    def next_turn(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._started < self._allowed or self._allowed >= self._total)
            if self._started >= self._total:
                return False
            self._started += 1
            self._changed.notify_all()
            return True

    def allow(self, share: float) -> None:
        with self._changed:
            self._allowed = round(self._total * share)
            self._changed.notify_all()

    def wait_for(self, share: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._started >= int(self._total * share), timeout=30)


def run(folder: Path, *, seed: int, turns: int, faults: list[Fault], lease_check: bool = True) -> Report:
    names = [f"user{number}" for number in range(USERS)]
    pace, leaving = Pace(turns), threading.Event()
    with (
        running_site(folder, names, lease_check=lease_check) as stage,
        ThreadPoolExecutor(3 * USERS) as threads,
    ):
        began = time.monotonic()
        users = [User(stage, name, seed) for name in names]
        operator, saboteur = Operator(stage, seed), Saboteur(stage)
        try:
            onlookers = [threads.submit(user.follow, leaving) for user in users]
            onlookers.append(threads.submit(operator.attend, leaving))
            chats = [threads.submit(_chat, user, pace) for user in users]
            _sabotage(saboteur, faults, pace, threads)
            pace.allow(1)
            _finish(chats)
            _finish([threads.submit(user.say_hello) for user in users if not user.stuck])
            transcripts = [_transcript(stage, user) for user in users]
        finally:
            pace.allow(1)
            leaving.set()
        seconds = time.monotonic() - began
        _finish(onlookers)

        approved = operator.approved.union(*(user.approved for user in users))
        evidence = Evidence(transcripts, stage.effects(), approved, stage.provider.refusals)
        violations = check(evidence)
        violations["Processes that ended by themselves"] = [
            process.log_file.name for process in stage.site.processes if not process.running
        ]
        return Report(
            violations, _counts(evidence, saboteur, operator.verdicts) | {"Seconds": round(seconds)}
        )


def _chat(user: User, pace: Pace) -> None:
    while not user.stuck and pace.next_turn():
        user.take_turn()


def _sabotage(saboteur: Saboteur, faults: list[Fault], pace: Pace, threads: ThreadPoolExecutor) -> None:
    strikes: list[Future[None]] = []
    latest: dict[tuple[str, int], Future[None]] = {}
    for number, fault in enumerate(faults):
        wait([*strikes[: -FAULTS_AT_ONCE + 1], *filter(None, [latest.get(fault.victim)])])
        pace.allow((number + 1) / len(faults))
        pace.wait_for((number + 0.5) / len(faults))
        time.sleep(fault.severity / 2)  # so that turns that began together are at different steps
        latest[fault.victim] = threads.submit(saboteur.strike, fault)
        strikes.append(latest[fault.victim])
    _finish(strikes)


def _finish(jobs: list[Future[None]]) -> None:
    for job in jobs:
        job.result()


def _transcript(stage: Stage, user: User) -> Transcript:
    bodies = """SELECT body FROM ledger_event JOIN ledger_session ON ledger_session.id = session_id
        WHERE public_id = %s ORDER BY seq"""
    events = [Event.from_json(body) for (body,) in stage.query(bodies, user.name)]
    for _ in retry_on_outage(0.1):
        if len(user.streamed) >= len(events):
            break
    return Transcript(user.name, user.messages, events, list(user.streamed), user.stuck)


def _counts(evidence: Evidence, saboteur: Saboteur, verdicts: Counter[str]) -> dict[str, int]:
    sessions = evidence.transcripts
    return {
        "Turns": sum(len({event.invocation_id for event in each.events}) for each in sessions),
        "Messages accepted": sum(len(each.messages) for each in sessions),
        "Stops and preempts": sum(message.interrupted for each in sessions for message in each.messages),
        "Calls approved": len(evidence.approved),
        "Effects": evidence.effects.total(),
        "Faults": saboteur.struck.total(),
        **{f"  {name}": times for name, times in sorted(saboteur.struck.items())},
        "Turns that a worker held at its fault": sum(saboteur.caught),
        "Unknown outcomes settled": verdicts.total(),
        **{f"  {verdict}": times for verdict, times in sorted(verdicts.items())},
    }
