"""The users and the operator. They note what they ask for, and the checker holds the site to it."""

import json
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx
from httpx_sse import SSEError, connect_sse

from benchmarks.chaos.stage import OPERATOR, Stage, retry_on_outage

SCRIPTS = [
    "",
    "count",
    "look",
    "write",
    "pay",
    "look then write",
    "write then write",
    "write ; look ; pay",
    "pay then write",
]
NUMBERS = 20


@dataclass
class Message:
    text: str
    answer: str
    interrupted: bool = False  # its sender then stopped or preempted


class User:
    """One person with one session, and a page that follows it."""

    def __init__(self, stage: Stage, name: str, seed: int) -> None:
        self.name = name
        self.messages: list[Message] = []  # those that were accepted
        self.approved: set[str] = set()  # labels
        self.streamed: list[int] = []  # event numbers, as the page got them
        self.stuck = False
        self._stage = stage
        self._random = random.Random(f"{seed} {name}")
        self._path = f"/api/apps/chaos/users/{name}/sessions/{name}"
        self._request("POST", "", {}).raise_for_status()

    def take_turn(self) -> None:
        """Send a message, perhaps think better of it, and wait until the session is idle."""
        message = self._send()
        [then] = self._random.choices(["wait", "queue", "preempt", "cancel"], [7, 1, 1, 1])
        if then != "wait":
            time.sleep(self._random.uniform(0, 0.6))
            message.interrupted = then != "queue"
            if then == "cancel":
                self._request("POST", "/cancel", {}).raise_for_status()
            else:
                self._send(then)
        self._wait_until_idle()

    def say_hello(self) -> None:
        self._post(Message("say hello", "hello"), "queue")
        self._wait_until_idle()

    def follow(self, leaving: threading.Event) -> None:
        while not leaving.is_set():
            cursor = {"Last-Event-ID": str(self.streamed[-1])} if self.streamed else {}
            url = f"{next(self._stage.webs())}{self._path}/events"
            headers = self._stage.headers(self.name) | cursor
            with (
                suppress(httpx.TransportError, SSEError),
                connect_sse(self._stage.http, "GET", url, headers=headers) as source,
            ):
                for sent in source.iter_sse():
                    if sent.event == "message" and sent.data and not sent.json().get("partial"):
                        self.streamed.append(int(sent.id))
            leaving.wait(0.2)

    def _send(self, mode: str = "queue") -> Message:
        name, script = f"{self.name}-{len(self.messages)}", self._random.choice(SCRIPTS)
        if script == "count":
            # The zeros make the text unique, and change nothing for the provider.
            text = f"count {NUMBERS} 0.03{'0' * len(self.messages)}"
            return self._post(Message(text, " ".join(map(str, range(1, NUMBERS + 1)))), mode)
        steps = [
            word
            if word in ("then", ";")
            else f"call {word} {json.dumps({'label': f'{word}-{name}-{index}'})}"
            for index, word in enumerate(script.split())
        ]
        text = " ".join([*steps, *(["then"] if steps else []), f"say done with {name}"])
        return self._post(Message(text, f"done with {name}"), mode)

    def _post(self, message: Message, mode: str) -> Message:
        body = {"text": message.text, "mode": mode, "key": str(len(self.messages))}
        self._request("POST", "/messages", body).raise_for_status()
        self.messages.append(message)
        return message

    def _wait_until_idle(self) -> None:
        for _ in retry_on_outage(0.4):
            state = self._request("GET", "/status").raise_for_status().json()["state"]
            if state == "idle":
                return
            if state == "waiting":
                for approval in _waiting_for(self._stage, self.name):
                    self._decide(approval)
        self.stuck = True

    def _decide(self, approval: dict[str, Any]) -> None:
        label = approval["args"]["label"]
        if approves := random.Random(label).random() < 0.75:
            self.approved.add(label)
        _decide(self._stage, self.name, approval, "approve" if approves else "deny")

    def _request(self, method: str, route: str, body: object = None) -> httpx.Response:
        return self._stage.request(self.name, method, self._path + route, body)


class Operator:
    """Settles unknown outcomes from the tools' record, and approves the calls that those hold up."""

    def __init__(self, stage: Stage, seed: int) -> None:
        self.approved: set[str] = set()
        self.verdicts: Counter[str] = Counter()
        self._stage = stage
        self._random = random.Random(seed)

    def attend(self, leaving: threading.Event) -> None:
        while not leaving.wait(0.3):
            for approval in _waiting_for(self._stage, OPERATOR):
                if approval["kind"] == "approval":
                    self.approved.add(approval["args"]["label"])
                    _decide(self._stage, OPERATOR, approval, "approve")
                elif (verdict := self._verdict(approval)) and _decide(
                    self._stage, OPERATOR, approval, verdict
                ):
                    self.verdicts[verdict] += 1

    def _verdict(self, approval: dict[str, Any]) -> str | None:
        """None while the call may yet take effect."""
        [(late_result, given_up, holder)] = self._stage.query(
            """SELECT late_result, body::json->'finished_at' IS NOT NULL, holder
            FROM ledger_approval JOIN ledger_toolcall USING (call_id) JOIN chaos_start USING (call_id)
            WHERE ledger_approval.id = %s ORDER BY chaos_start.id DESC LIMIT 1""",
            approval["id"],
        )
        alive = any(worker.running and f"-{worker.pid}-" in holder for worker in self._stage.site.workers)
        # Read last: once the process has died or reported, the record is final.
        if self._stage.effects()[approval["args"]["label"]]:
            return "happened"
        if alive and not late_result and not given_up:
            return None
        return "did_not_happen" if given_up or self._random.random() < 0.3 else "retry"


def _waiting_for(stage: Stage, username: str) -> list[dict[str, Any]]:
    return list(stage.request(username, "GET", "/api/approvals").raise_for_status().json())


def _decide(stage: Stage, username: str, approval: dict[str, Any], decision: str) -> bool:
    """False if it was withdrawn meanwhile, or if the first answer was lost and this is a repeat."""
    response = stage.request(username, "POST", f"/api/approvals/{approval['id']}", {"decision": decision})
    return response.status_code != httpx.codes.CONFLICT and response.raise_for_status().is_success
