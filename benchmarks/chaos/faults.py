"""What goes wrong. Each fault lasts until its victim is well again."""

import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from signal import SIGCONT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from benchmarks.chaos.stage import LEASE_SECONDS, Stage

#: A run deals these out shuffled, again and again, so that a short one meets every kind.
DECK = [
    *["kill worker"] * 2,
    *["freeze worker"] * 2,
    "terminate worker",
    "kill web",
    "freeze web",
    "restart redis",
    "restart postgres",
    "double tasks",
]


@dataclass(frozen=True)
class Fault:
    action: str
    target: str
    index: int  # which of the processes
    severity: float  # from 0 to 1

    @property
    def name(self) -> str:
        return f"{self.action} {self.target}"

    @property
    def victim(self) -> tuple[str, int]:
        return self.target, self.index


def plan(seed: int, count: int) -> list[Fault]:
    dice, faults = random.Random(seed), list[Fault]()
    while len(faults) < count:
        for action, target in map(str.split, dice.sample(DECK, len(DECK))):
            index = dice.randrange({"worker": 3, "web": 2}.get(target, 1))
            faults.append(Fault(action, target, index, dice.random()))
    return faults[:count]


class Saboteur:
    def __init__(self, stage: Stage) -> None:
        self.struck: Counter[str] = Counter()
        self.caught: list[int] = []  # for each fault of a worker, how many sessions it held
        self._stage = stage
        self._site = stage.site

    def strike(self, fault: Fault) -> None:
        self.struck[fault.name] += 1
        match fault.target:
            case "worker":
                self._hit_process(self._site.workers[fault.index], fault)
            case "web":
                self._hit_process(self._site.webs[fault.index], fault)
            case "redis":
                self._hit_server(self._site.redis, SIGKILL, fault)
            case "postgres":  # half of these are crashes, from which it recovers by its log
                self._hit_server(self._site.postgres, SIGQUIT if fault.severity < 0.5 else None, fault)
            case "tasks":
                self._double_tasks()

    def _hit_process(self, process: Any, fault: Fault) -> None:
        if fault.target == "worker":
            held = "SELECT count(*) FROM ledger_session WHERE lease_holder LIKE %s"
            self.caught.append(self._stage.query(held, f"%-{process.pid}-%")[0][0])
        if fault.action == "freeze":  # most last longer than a lease
            process.signal(SIGSTOP)
            time.sleep(LEASE_SECONDS * (0.7 + 1.3 * fault.severity))
            process.signal(SIGCONT)
            return
        process.stop(SIGKILL if fault.action == "kill" else SIGTERM)
        self._start(process)

    def _start(self, process: Any) -> None:
        """A process refuses to start while Redis or PostgreSQL is away, and its supervisor tries again."""
        for _ in range(10):
            with suppress(AssertionError):
                process.start()
                return
        process.start()

    def _hit_server(self, server: Any, with_signal: int | None, fault: Fault) -> None:
        server.stop(with_signal)
        time.sleep(2 * fault.severity)
        server.start()

    def _double_tasks(self) -> None:
        sessions = self._stage.query("SELECT id FROM ledger_session")
        with Celery(broker=self._site.redis.url(), set_as_current=False) as celery:
            for session in sessions * 5:
                with suppress(OperationalError, RedisError):
                    celery.send_task("agentsite.run_session", session)
                time.sleep(0.01)
