"""A worker's part: it takes queued re-runs, one at a time. They change nothing, so any can start over."""

import asyncio
import logging
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q
from django.db.models.functions import Now
from django.dispatch import receiver

from agentsite import lifecycle
from agentsite.catalog import building, providers
from agentsite.ledger import database
from agentsite.ledger.export import export
from agentsite.ledger.stores import DjangoArtifactStore
from agentsite.turns import loop, watchdog
from agentsite.turns.models import Rerun
from agentsite.turns.rerun.comparison import ComparedTurn, Pair, ReplayItem
from agentsite.turns.rerun.recording import Recording, Unusable
from agentsite.turns.rerun.replay import Replay
from agentsite.turns.rerun.variant import variant
from agentsite.turns.worker import leases
from runtime.errors import ConfigError
from runtime.jsondata import clean_text, coerce_json

logger = logging.getLogger(__name__)

Status = Rerun.Status

SWEEP_SECONDS = 1
MAX_ATTEMPTS = 3
KEPT_CHARS = 4000  # of each text, after the whole of it was compared


async def run_next() -> bool:
    """Whether there was a re-run to do."""
    if (rerun := await database.run(_claim)) is None:
        return False
    done: list[ComparedTurn] = []
    with watchdog.interruptible():
        work = asyncio.create_task(_replay(rerun, done))
    try:
        while True:
            await asyncio.wait([work], timeout=min(SWEEP_SECONDS, settings.AGENTSITE_LEASE_SECONDS / 3))
            if work.done():
                break
            if not await leases.retry_on_outage(_save, rerun, {"turns_done": len(done)}):
                return True  # it was stopped, or its session deleted
    finally:
        work.cancel()
    await leases.retry_on_outage(_save, rerun, _outcome(done, work.exception()))
    return True


def _claim() -> Rerun | None:
    free = Rerun.objects.unfinished().filter(Q(lease_until=None) | Q(lease_until__lt=Now()))
    if (rerun := free.order_by("pk").first()) is None:
        return None
    rerun.attempts += 1
    taken = free.filter(pk=rerun.pk, attempts=rerun.attempts - 1).update(
        status=Status.RUNNING, attempts=rerun.attempts, lease_until=_lease_end()
    )
    return rerun if taken else None


def _save(rerun: Rerun, fields: dict[str, Any]) -> bool:
    """Renews the lease too. False if this attempt no longer holds it."""
    ours = Rerun.objects.filter(pk=rerun.pk, attempts=rerun.attempts, status=Status.RUNNING)
    return bool(ours.update(lease_until=_lease_end(), **fields))


def _lease_end() -> Any:
    return Now() + timedelta(seconds=settings.AGENTSITE_LEASE_SECONDS)


async def _replay(rerun: Rerun, done: list[ComparedTurn]) -> None:
    replay = await leases.retry_on_outage(_prepare, rerun)
    async for turn in replay.turns(rerun.turn_limit):
        done.append(turn)


def _prepare(rerun: Rerun) -> Replay:
    if rerun.attempts > MAX_ATTEMPTS:
        raise Unusable(f"Its worker stopped {MAX_ATTEMPTS} times, so it was not started again.")
    if rerun.model_name and not rerun.model:
        raise Unusable(f"The model {rerun.model_name} has been removed.")
    app = variant(
        building.load_for(rerun.session.app, rerun.session.user_id),
        model=providers.model_for(rerun.model) if rerun.model else None,
        instruction=rerun.instruction,
        agent=rerun.agent,
    )
    recording = Recording.read(export(rerun.session))
    return Replay(recording, app, ignore_wording=rerun.ignore_wording, files=DjangoArtifactStore())


def _outcome(turns: list[ComparedTurn], error: BaseException | None) -> dict[str, Any]:
    fields = {"turns_done": len(turns), "result": coerce_json([_shortened(turn) for turn in turns])}
    if error is None:
        return fields | {"status": Status.DIFFERS if any(t.first_difference for t in turns) else Status.SAME}
    if not isinstance(error, ConfigError):
        logger.error("A re-run failed.", exc_info=error)
    return fields | {"status": Status.FAILED, "error": clean_text(str(error) or repr(error))}


def _shortened(turn: ComparedTurn) -> ComparedTurn:
    def cut(text: str) -> str:
        return text if len(text) <= KEPT_CHARS else f"{text[:KEPT_CHARS]}…"

    def short(item: ReplayItem | None) -> ReplayItem | None:
        return item and replace(item, text=cut(item.text), result=cut(item.result))

    pairs = [Pair(short(pair.recorded), short(pair.rerun), pair.same) for pair in turn.pairs]
    return replace(turn, message=cut(turn.message), pairs=pairs)


async def _serve() -> None:
    while True:
        try:
            if await run_next():
                continue
        except database.OUTAGES:
            pass
        except Exception:
            logger.exception("The sweep for re-runs failed.")
        await asyncio.sleep(SWEEP_SECONDS)


_serving: list[asyncio.Task[None]] = []


@receiver(lifecycle.worker_started)
def _start(**kwargs: Any) -> None:
    loop.call(lambda: _serving.append(loop.spawn(_serve())))


@receiver(lifecycle.worker_stopping)
def _stop(**kwargs: Any) -> None:
    while _serving:
        loop.call(_serving.pop().cancel)
