"""Starts what is measured, and reads what it uses."""

import json
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import psutil
import psycopg

from tests.support.adk_env import adk_server
from tests.support.peer_env import peer_env
from tests.support.servers import Postgres
from tests.support.site import Site

APPS = Path(__file__).parent / "apps"
USERS = 50
DBOS_PACKAGES = ("dbos==3.9.0",)

# The limit on sends is still counted, but is above what a benchmark sends.
SETTINGS = {"AGENTSITE_SENDS_PER_MINUTE": 1_000_000}

_MAKE_USERS = """
import json
from django.test import Client
from agentsite.accounts.tokens import create_token
from tests.support.users import create_user

def credentials(user):
    (client := Client()).force_login(user)
    return user.username, create_token(user, "Benchmark"), client.cookies["sessionid"].value

print(json.dumps([credentials(create_user(f"user{number}")) for number in range(%d)]))
"""


@dataclass(frozen=True)
class User:
    name: str
    token: str = "none"
    cookie: str = ""


@dataclass(frozen=True)
class Server:
    name: str
    url: str  # of the site
    api: str
    users: list[User]
    processes: dict[str, int]  # ids by role
    database: str

    def query(self, statement: str) -> list[Any]:
        with psycopg.connect(self.database, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def stored_bytes(self) -> int:
        """Of every table, with its indexes."""
        self.query("VACUUM")
        return sum(
            size for (size,) in self.query("SELECT pg_total_relation_size(relid) FROM pg_stat_user_tables")
        )

    def connections(self) -> int:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        return len(self.query(f"SELECT pid FROM pg_stat_activity WHERE {others}"))


@dataclass(frozen=True)
class Bench:
    """One PostgreSQL, with fsync, and one fake model, for every server."""

    folder: Path
    postgres: Postgres
    model_url: str

    @contextmanager
    def agentsite(self, workers: int = 1, **settings: object) -> Iterator[Server]:
        options = {"provider_url": self.model_url, "agents_dir": APPS / "agentsite"}
        options |= {"workers": workers, "env": SETTINGS | settings}
        with closing(Site(Path(mkdtemp(dir=self.folder)), postgres=self.postgres, **options)) as site:
            site.start()
            users = [User(*fields) for fields in json.loads(site.python(_MAKE_USERS % USERS))]
            processes = {
                "web": site.webs[0].pid,
                "worker": site.workers[0].pid,
                **{f"worker {number}": each.pid for number, each in enumerate(site.workers[1:], 2)},
                "redis": site.redis.process.pid,
            }
            database = self.postgres.url(site.database)
            try:
                yield Server("agentsite", site.url, f"{site.url}/api", users, processes, database)
            except Exception as error:
                error.add_note(site.log[-5000:])
                raise

    @contextmanager
    def adk(self) -> Iterator[Server]:
        database = self.postgres.url(self.postgres.create_database())
        sessions = database.replace("postgres://", "postgresql+asyncpg://")
        with adk_server(
            APPS / "adk",
            *("--session_service_uri", sessions, "--artifact_service_uri", "memory://"),
            *("--log_level", "warning"),
            log_file=self.folder / "adk.log",
            env={"OPENAI_BASE_URL": self.model_url, "OPENAI_API_KEY": "test-key"},
        ) as (url, process):
            users = [User(f"user{number}") for number in range(USERS)]
            yield Server("ADK", url, url, users, {"server": process.pid}, database)

    @contextmanager
    def dbos(self) -> Iterator[tuple[Server, subprocess.Popen[str]]]:
        """DBOS is a library, so its program has no address, and is driven through its pipes."""
        database = self.postgres.url(self.postgres.create_database())
        python = peer_env("dbos", DBOS_PACKAGES) / "bin/python"
        command = [python, APPS / "dbos/steps.py", database.replace("postgres://", "postgresql://")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield Server("DBOS", "", "", [], {"program": process.pid}, database), process
            finally:
                process.kill()


@contextmanager
def bench() -> Iterator[Bench]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        postgres = stack.enter_context(Postgres(fsync=True))
        command = [sys.executable, "-m", "benchmarks.speed.model"]
        model = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(model.kill)
        yield Bench(folder, postgres, model.stdout.readline().strip())


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of these processes and all their descendants, living or ended."""
    roots = [psutil.Process(pid) for pid in pids]
    while True:
        family = [each for root in roots for each in (root, *root.children(recursive=True))]
        with suppress(psutil.NoSuchProcess):  # a child ended just now, and its parent has its time
            return sum(sum(each.cpu_times()[:4]) for each in family)


def cpu_by_role(processes: dict[str, int], since: dict[str, float] | None = None) -> dict[str, float]:
    return {role: cpu_seconds([pid]) - (since[role] if since else 0) for role, pid in processes.items()}


def megabytes(pid: int) -> float:
    """With its supervisor's, if it has one."""
    process = psutil.Process(pid)
    supervisors = [each for each in process.parents()[:1] if "supervisor.py" in " ".join(each.cmdline())]
    return sum(each.memory_info().rss for each in (process, *supervisors)) / 1e6
