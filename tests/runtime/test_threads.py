import subprocess
import sys
import threading

import pytest

from runtime import threads
from runtime.threads import ElasticThreadPool
from tests.support.waiting import wait_until


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_a_job_does_not_wait_for_hung_ones(release):
    pool = ElasticThreadPool(2)
    hung = [pool.submit(release.wait) for _ in range(100)]

    assert pool.submit(int, "7").result(timeout=10) == 7
    assert not any(job.done() for job in hung)


def test_a_burst_of_quick_jobs_shares_the_threads():
    pool = ElasticThreadPool(2, max_wait=60)
    jobs = [pool.submit(threading.current_thread) for _ in range(500)]

    assert len({job.result(timeout=10) for job in jobs}) <= 2


def test_only_a_job_that_never_started_can_be_cancelled(release):
    pool, ran = ElasticThreadPool(1, max_wait=60), []
    running, queued = pool.submit(release.wait), pool.submit(ran.append, "queued")
    wait_until(running.running)

    assert (running.cancel(), queued.cancel()) == (False, True)
    release.set()
    pool.submit(ran.append, "later").result(timeout=10)
    assert (running.result(), ran) == (True, ["later"])


def test_a_job_that_exits_reports_it():
    assert isinstance(ElasticThreadPool(1).submit(sys.exit).exception(timeout=10), SystemExit)


def test_an_idle_thread_ends_and_is_replaced(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.01)
    pool = ElasticThreadPool(1, max_wait=60)
    first = pool.submit(threading.current_thread).result(timeout=10)
    wait_until(lambda: not first.is_alive())

    assert pool.submit(threading.current_thread).result(timeout=10) is not first


def test_a_hung_job_does_not_keep_the_process_alive():
    program = "import time; from runtime.threads import TOOL_THREADS; TOOL_THREADS.submit(time.sleep, 600)"
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0
