"""Tells which earlier request a request repeats.

OpenAI's SDKs send no key, only a count of their retries. A retry whose first attempt never arrived then looks
like one whose reply was lost. So without a key a turn's answer is given once: a retry gets it only if no
client has, and is otherwise refused.
"""

from collections.abc import Iterable
from datetime import timedelta

from django.core.cache import cache
from django.http import HttpRequest
from pydantic import BaseModel, Field

from agentsite.api.openai import connections
from agentsite.ledger import models as rows
from agentsite.turns import actions
from agentsite.turns.status import status_of
from runtime.jsondata import digest

USUAL_PAUSE = timedelta(seconds=10)  # between attempts: the SDKs back off for up to 8 seconds
LONGEST_PAUSE = timedelta(seconds=130)  # they obey a Retry-After of up to 2 minutes
UNSTATED_TIMEOUT = timedelta(hours=1)
CANDIDATES = 100  # of the latest identical requests


class Attempt(BaseModel):
    key: str | None = Field(None, alias="Idempotency-Key")
    retries: int = Field(0, alias="X-Stainless-Retry-Count", ge=0, le=10_000)
    read_timeout: str = Field("", alias="X-Stainless-Read-Timeout")

    @property
    def timeout(self) -> timedelta | None:
        """Some versions of the SDKs send a word in place of a number."""
        try:
            stated = timedelta(seconds=float(self.read_timeout))
        except (ValueError, OverflowError):
            return None
        return min(stated, timedelta(days=30)) if stated > timedelta(0) else None


def fingerprint(request: HttpRequest) -> str:
    """The same for every attempt at one request."""
    sender = [request.headers.get(name) for name in ("Authorization", "User-Agent")]
    return digest(repr([*sender, request.body]))


def note_arrival(attempt: Attempt, session: rows.Session) -> None:
    """Call it when an attempt without a key starts a session."""
    connections.owe_answer(session.pk)
    if attempt.retries:
        cache.set(_arrival_key(session), attempt.retries, UNSTATED_TIMEOUT.total_seconds())


def repeated(attempt: Attempt, alike: Iterable[rows.Session]) -> rows.Session | None:
    """Which of these, newest first, an attempt without a key repeats. Raises Conflict if unsure."""
    if not attempt.retries:
        return None
    arrivals = {_arrival_key(session): session for session in alike}
    counts = cache.get_many(arrivals)
    # A request's count only rises, so one that this attempt or a later one started is another request.
    earlier = [session for key, session in arrivals.items() if counts.get(key, 0) < attempt.retries]
    if not earlier and len(arrivals) >= CANDIDATES:
        raise _unsure(next(iter(arrivals.values())))
    possible = [session for session in earlier if not _is_too_old(attempt, session)]
    owed = [each for each in possible if connections.is_owed(each.pk) and _is_expected(attempt, each)]
    if possible and not owed:
        raise _unsure(possible[0])
    owed.sort(key=lambda session: connections.is_connected(session.pk))
    unclaimed = (session for session in owed if connections.claim(session.pk, attempt.retries))
    return next(unclaimed, owed[0]) if owed else None


async def take_over(earlier: rows.Session) -> None:
    """A request whose client stays is probably another one, but a proxy may be holding its connection."""
    if not await connections.take_over(earlier.pk):
        raise _unsure(earlier)


def _is_too_old(attempt: Attempt, earlier: rows.Session) -> bool:
    """Whether that request's client has surely used up this many retries."""
    if attempt.timeout:
        return bool(earlier.now - earlier.created_at > attempt.retries * (attempt.timeout + LONGEST_PAUSE))
    return earlier.now - earlier.updated_at > UNSTATED_TIMEOUT and not _is_working(earlier)


def _is_expected(attempt: Attempt, earlier: rows.Session) -> bool:
    """Whether that request's own retry would come now."""
    age, idle = earlier.now - earlier.created_at, earlier.now - earlier.updated_at
    pauses = attempt.retries * USUAL_PAUSE
    has_timed_out = bool(attempt.timeout and abs(age - attempt.timeout) < pauses)
    return has_timed_out or idle < pauses or not earlier.turn_id or _is_working(earlier)


def _is_working(session: rows.Session) -> bool:
    return status_of(session.pk).state in ("queued", "running")


def _unsure(earlier: rows.Session) -> actions.Conflict:
    return actions.Conflict(
        f"This retry started nothing, since it may repeat the request of the session {earlier.public_id}. "
        "Look there for the answer, or send it again if you meant another request. "
        "An Idempotency-Key header tells the two apart."
    )


def _arrival_key(session: rows.Session) -> str:
    return f"openai-first-arrival:{session.pk}"
