"""One session of a running site: driven through the HTTP API, and inspected in the database."""

import json
import threading
import uuid
from contextlib import contextmanager, suppress

import httpx
from httpx_sse import connect_sse

from runtime.events import Event
from tests.support.provider import GREETING
from tests.support.waiting import wait_until

LEASE_SECONDS = 4  # any shorter, and a live worker on a busy machine loses leases
DATABASE_THREADS = 6


class Conversation:
    def __init__(self, site, message=None, *, app="vault", web=0):
        self.site, self.id = site, uuid.uuid4().hex
        self.path = f"/api/apps/{app}/users/owner/sessions/{self.id}"
        self._owner, self._operator = site.api("owner", web), site.api("operator", web)
        self._owner.post(self.path, json={}).raise_for_status()
        [(self.pk,)] = site.query("SELECT id FROM ledger_session WHERE public_id = %s", self.id)
        if message:
            self.send(message)

    def post(self, route, **body):
        response = self._owner.post(f"{self.path}/{route}", json=body)
        assert response.status_code == 202, response.text

    def send(self, text, **options):
        self.post("messages", text=text, **options)

    def wait_for(self, state):
        """Until the session is in that state, and no worker has anything more to do for it."""

        def reached():
            [(wake_at,)] = self._select("wake_at")
            return wake_at is None and self._owner.get(f"{self.path}/status").json()["state"] == state

        wait_until(reached, f"the session to be {state}")

    def approvals(self):
        waiting = self._operator.get("/api/approvals").raise_for_status().json()
        return [approval for approval in waiting if approval["sessionId"] == self.id]

    def decide(self, approval, decision, **details):
        body = {"decision": decision, **details}
        self._operator.post(f"/api/approvals/{approval['id']}", json=body).raise_for_status()

    def worker(self):
        """The process that holds the lease."""
        [(holder,)] = self._select("lease_holder")
        return next(worker for worker in self.site.workers if f"-{worker.pid}-" in holder)

    def events(self):
        rows = self.site.query("SELECT body FROM ledger_event WHERE session_id = %s ORDER BY seq", self.pk)
        return [Event.from_json(body) for (body,) in rows]

    def texts(self):
        return [event.text for event in self.events() if event.text]

    def results(self):
        return [result for event in self.events() for result in event.function_responses]

    def statuses(self):
        return [result.status for result in self.results()]

    def late_results(self):
        noted = "SELECT late_result FROM ledger_toolcall WHERE session_id = %s AND late_result IS NOT NULL"
        return [json.loads(late) for (late,) in self.site.query(noted, self.pk)]

    def check_answers_hello(self):
        self.send("hello")
        self.wait_for("idle")
        events = self.events()
        assert events[-1].text == GREETING
        assert [event.seq for event in events] == list(range(1, len(events) + 1))

    @contextmanager
    def watched(self, web=0):
        """Follow the session's stream, as a page would, for the length of the block."""
        watcher = Watcher(self.site.api("owner", web), f"{self.path}/events")
        watcher.start()
        try:
            yield watcher
        finally:
            watcher.leaving.set()

    def _select(self, column):
        return self.site.query(f"SELECT {column} FROM ledger_session WHERE id = %s", self.pk)


class Watcher(threading.Thread):
    """It reconnects with `Last-Event-ID`, as a browser does."""

    def __init__(self, client, path):
        super().__init__(daemon=True)
        self.numbers = []
        self.draft = ""  # the pieces since the last stored event
        self.leaving = threading.Event()
        self._client, self._path = client, path

    def run(self):
        with suppress(RuntimeError):  # the site has closed the client
            while not self.leaving.wait(0.05):
                with suppress(httpx.HTTPError):
                    self._follow()

    def _follow(self):
        headers = {"Last-Event-ID": str(self.numbers[-1])} if self.numbers else {}
        with connect_sse(self._client, "GET", self._path, headers=headers) as source:
            self.draft = ""
            for message in source.iter_sse():
                if self.leaving.is_set():
                    return
                if message.event == "message" and message.data:
                    self._take(message)

    def _take(self, message):
        event = message.json()
        if not event.get("partial"):
            self.numbers.append(int(message.id))
            self.draft = ""
        elif "content" in event:
            self.draft += "".join(part.get("text", "") for part in event["content"]["parts"])
        else:  # the reply was dropped
            self.draft = ""

    def check_saw_all(self, conversation):
        numbers = [event.seq for event in conversation.events()]
        wait_until(lambda: len(self.numbers) >= len(numbers), "the stream to catch up")
        assert self.numbers == numbers
