from itertools import takewhile

from tests.api.client import Session
from tests.support.waiting import wait_until


class Run(Session):
    """The owner's session of one of the apps in `agents/`."""

    def __init__(self, site, app="payouts"):
        super().__init__(site.api(), app=app)
        [(self.pk,)] = site.query("SELECT id FROM ledger_session WHERE public_id = %s", self.id)

    def start(self, *payees, **fields):
        self.send("", input={"reference": "R1", "payees": payees, **fields})
        return self

    def output(self):
        return wait_until(lambda: self.get("/status").get("output"), "an output")

    def log(self):
        """From the event stream, up to the turn's output."""
        with self.follow() as frames:
            events = (frame.json() for frame in frames)
            return list(
                takewhile(
                    lambda event: "output" not in event or "parentCallId" in event["customMetadata"], events
                )
            )

    def decide(self, api, decision, **fields):
        [approval] = wait_until(lambda: self.approvals(api), "a request")
        api.post(f"/api/approvals/{approval['id']}", json={"decision": decision, **fields}).raise_for_status()
        return approval
