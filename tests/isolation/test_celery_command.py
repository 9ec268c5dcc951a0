"""`celery -A agentsite.celery worker`, as a real process."""

import sys

import pytest
import redis

from tests.reliability.conversation import Conversation
from tests.support.bank import Effects
from tests.support.environment import ROOT
from tests.support.waiting import wait_until

CELERY = (sys.executable, "-m", "celery", "-A", "agentsite.celery")
ENV = {"PYTHONPATH": ROOT, "AGENTSITE_LEASE_SECONDS": 600}  # so only a handover can move a turn


@pytest.mark.production_only
def test_it_runs_turns_and_hands_them_over_on_sigterm(unruly_site):
    with unruly_site(workers=0, env=ENV) as site:
        site.program, effects = CELERY, Effects(site.data_dir)
        first, second = site.add("worker", "-l", "info", "-c", "2"), site.add("worker", "--pool=threads")
        first.start()
        calls = 'call slow_write {"gate": "g"} then call write {"label": "next"}'
        conversation = Conversation(site, calls, app="unruly")
        wait_until(effects.runs)
        with redis.Redis.from_url(site.redis.url()) as broker:
            wait_until(lambda: broker.llen("celery") == 0, "the worker to take its task")

        first.popen.terminate()
        second.start()
        effects.open("g")

        assert first.popen.wait(60) == 0
        conversation.wait_for("idle")
        assert conversation.statuses() == ["ok", "ok"]
        assert [run["pid"] for run in effects.runs()] == [first.pid, second.pid]


@pytest.mark.production_only
@pytest.mark.parametrize(
    ("option", "reason"), [("--pool=solo", "needs --pool=threads"), ("--autoscale=4,1", "--autoscale")]
)
def test_it_refuses_options_that_cannot_work(make_site, option, reason):
    result = make_site(start=False, env=ENV, program=CELERY).command("worker", option, check=False)
    assert (result.returncode, reason in result.stderr, "Traceback" in result.stderr) == (1, True, False)


@pytest.mark.embedded_only
def test_it_refuses_the_embedded_size(make_site):
    result = make_site(start=False, env=ENV, program=CELERY).command("worker", check=False)
    assert result.returncode == 1
    assert result.stderr.strip() == "`worker` needs DATABASE_URL and REDIS_URL. Without them, use `up`."
