from celery import shared_task

from agentsite.turns import loop
from agentsite.turns.worker.process import this_worker


@shared_task(name="agentsite.run_session")  # type: ignore[untyped-decorator]
def run_session(session_id: int) -> None:
    """Only a wake-up. The database says whether there is work, so a lost or repeated task is harmless."""
    loop.wait_for(this_worker.run_session(session_id))
