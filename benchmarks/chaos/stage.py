"""The site under test, and how the run reaches it."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import psycopg

from tests.support.environment import ROOT
from tests.support.provider import FakeProvider
from tests.support.servers import Postgres
from tests.support.site import AGENTSITE, Site

LEASE_SECONDS = 3
PATIENCE_SECONDS = 90  # whatever takes longer is stuck
OPERATOR = "operator"

_UNFENCED = (sys.executable, "-m", "benchmarks.chaos.unfenced")

_CREATE_USERS = """
import json
from agentsite.accounts.tokens import create_token
from agentsite.serving import startup
from tests.support.users import create_user
startup.migrate()
print(json.dumps({name: create_token(create_user(name, role), "Chaos") for name, role in %r.items()}))
"""

# So that the operator knows which process to wait for. The site never reads it.
_NOTE_WHO_STARTS_CALLS = """
CREATE TABLE chaos_start (id serial, call_id text, holder text);
CREATE FUNCTION chaos_note_start() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO chaos_start (call_id, holder)
    SELECT NEW.call_id, lease_holder FROM ledger_session WHERE id = NEW.session_id;
    RETURN NEW;
END $$;
CREATE TRIGGER chaos_note_start AFTER INSERT OR UPDATE OF status ON ledger_toolcall
FOR EACH ROW WHEN (NEW.status = 'started') EXECUTE FUNCTION chaos_note_start();
"""


@dataclass
class Stage:
    site: Site
    provider: FakeProvider
    http: httpx.Client

    def request(self, username: str, method: str, path: str, body: object = None) -> httpx.Response:
        """Ask the web processes in turn, as a load balancer would, until one gives an answer."""
        for web in self.webs():
            with suppress(httpx.TransportError):
                response = self.http.request(method, web + path, json=body, headers=self.headers(username))
                if not response.is_server_error:
                    return response
        raise TimeoutError(f"No web process answers {method} {path}.")

    def webs(self) -> Iterator[str]:
        """The address for each attempt, until patience runs out."""
        for _, number in zip(retry_on_outage(0.05), count(time.monotonic_ns() // 1000), strict=False):
            yield self.site.webs[number % len(self.site.webs)].url

    def headers(self, username: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.site.tokens[username]}"}

    def query(self, statement: str, *params: object) -> list[Any]:
        for _ in retry_on_outage(0.2):
            with suppress(psycopg.OperationalError):
                return self.site.query(statement, *params)
        raise TimeoutError("PostgreSQL does not answer.")

    def effects(self) -> Counter[str]:
        """How often each label took effect, by the tools' own record."""
        record = (self.site.data_dir / "effects").read_text()
        return Counter(line.split()[0] for line in record.splitlines())


def retry_on_outage(pause: float) -> Iterator[None]:
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < give_up_at:
        yield
        time.sleep(pause)


@contextmanager
def running_site(folder: Path, usernames: list[str], *, lease_check: bool) -> Iterator[Stage]:
    with ExitStack() as stack:
        provider = stack.enter_context(FakeProvider(record=False))
        site = Site(
            folder,
            provider_url=provider.base_url,
            postgres=stack.enter_context(Postgres(fsync=True)),
            agents_dir=Path(__file__).parent / "agents",
            web=2,
            workers=3,
            program=AGENTSITE if lease_check else _UNFENCED,
            env={
                "AGENTSITE_LEASE_SECONDS": LEASE_SECONDS,
                "AGENTSITE_SENDS_PER_MINUTE": 0,
                "AGENTSITE_EXAMPLES": "false",
                "PYTHONPATH": ROOT,
            },
        )
        stack.enter_context(closing(site))
        site.tokens = json.loads(
            site.python(_CREATE_USERS % (dict.fromkeys(usernames) | {OPERATOR: "Operators"}))
        )
        with site.connect() as connection:
            connection.execute(_NOTE_WHO_STARTS_CALLS)
        (site.data_dir / "effects").touch()
        http = httpx.Client(timeout=5, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))
        yield Stage(site.start(), provider, stack.enter_context(http))
