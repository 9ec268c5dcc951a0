"""Takes an app through a recording's turns. Every store is in memory, so nothing that is stored changes."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from agentsite.catalog.building import LoadedApp
from agentsite.turns.rerun.comparison import ComparedTurn, compare, items_of
from agentsite.turns.rerun.playback import Playback, RecordedMessages
from agentsite.turns.rerun.recording import RecordedTurn, Recording, Unusable
from runtime import Callbacks, Context, Runner
from runtime.checkpoint import Checkpoint, SessionKey
from runtime.errors import InvalidArguments
from runtime.events import Event, new_id
from runtime.models.base import Message, ModelRequest
from runtime.options import RunOptions
from runtime.stores.artifacts import Artifact, ArtifactStore, InMemoryArtifactStore
from runtime.stores.sessions import InMemorySessionStore, Step

TURN_SECONDS = 600
SPARE_MODEL_CALLS = 10  # a turn may make twice its recorded model calls, and this many more


class _Scratch(InMemoryArtifactStore):
    """Reads the session's real files, and keeps what is saved to itself."""

    def __init__(self, files: ArtifactStore | None) -> None:
        super().__init__()
        self._files = files or InMemoryArtifactStore()

    async def load(self, key: SessionKey, name: str, version: int | None = None) -> Artifact | None:
        return await super().load(key, name, version) or await self._files.load(key, name, version)

    async def list(self, key: SessionKey) -> Sequence[str]:
        return sorted({*await super().list(key), *await self._files.list(key)})


class Replay:
    def __init__(
        self,
        recording: Recording,
        app: LoadedApp,
        *,
        ignore_wording: bool = False,
        files: ArtifactStore | None = None,
    ) -> None:
        self._recording = recording
        self._app = app
        self._ignore_wording = ignore_wording
        self._key = SessionKey(recording.app, recording.user, recording.id)
        self._sessions = InMemorySessionStore()
        self._files = _Scratch(files)

    async def turns(self, limit: int | None = None) -> AsyncIterator[ComparedTurn]:
        """Each turn builds on the re-run's own earlier ones."""
        turns = self._recording.by_turn()[:limit]
        if not any(turn.is_whole for turn in turns):
            raise Unusable("There is nothing to compare: no turn has run to its end.")
        await self._sessions.create(self._key, self._recording.shared_state | self._recording.initial_state)
        for turn in turns:
            message = "\n".join(event.text for event in turn.messages)
            await self._take_over(turn.patches if turn.is_whole else turn.patches + turn.events)
            if not turn.is_whole:
                yield ComparedTurn(turn.number, message, compared=False)
                continue
            playback = Playback(turn)
            events = await self._run(turn, playback)
            approvals = playback.approvals(events)
            items = items_of(events, approvals, playback.unrecorded)
            pairs = compare(items_of(turn.events, approvals), items, ignore_wording=self._ignore_wording)
            tokens = sum(event.usage.total_tokens for event in events if event.usage)
            yield ComparedTurn(turn.number, message, pairs=pairs, tokens=tokens)

    async def _run(self, turn: RecordedTurn, playback: Playback) -> list[Event]:
        outages: list[str] = []

        async def note_outage(ctx: Context, request: ModelRequest, error: Exception) -> None:
            outages.append(str(error))

        runner = Runner(  # never closed, since live turns share its plugins
            app_name=self._key.app_name,
            agent=self._app.agent,
            model=self._app.model,
            plugins=[RecordedMessages(turn), *self._app.plugins, Callbacks(on_model_error=note_outage)],
            call_executor=playback,
            language=self._app.language,
            session_store=self._sessions,
            artifact_store=self._files,
        )
        model_calls = sum(event.model_call is not None for event in turn.events)
        options = RunOptions(
            checkpoint_id=new_id(), timeout=TURN_SECONDS, max_model_calls=2 * model_calls + SPARE_MODEL_CALLS
        )
        messages = [Message("user", tuple(event.content)) for event in turn.messages]
        stream = runner.run(self._key.user_id, self._key.session_id, messages, **options)
        events: list[Event] = []
        while True:
            events += [event async for event in stream]
            outages += [
                event.error.message for event in events if event.error and event.error.kind == "tools"
            ]
            if outages:  # it says nothing about the agents
                raise Unusable(f"Turn {turn.number} could not be run again. {outages[0]}")
            checkpoint = await runner.checkpoint_store.load(options["checkpoint_id"])
            if checkpoint is None or checkpoint.status == "finished":
                return events
            if not (answers := await _answers(runner, playback, checkpoint, events)):
                await runner.discard(checkpoint.id)
                return events
            stream = runner.resume(checkpoint.id, targets=answers, **options)

    async def _take_over(self, events: list[Event]) -> None:
        """A summary names events by their numbers in the record, so it stays behind."""
        copies = [replace(event) for event in events if not event.actions.summarizes_through]
        done = Checkpoint(id=new_id(), session=self._key, invocation_id="", agent="", status="finished")
        step = Step(checkpoint=done.next_revision(), events=copies)
        await self._sessions.commit(step, self._sessions.checkpoints)


async def _answers(
    runner: Runner, playback: Playback, checkpoint: Checkpoint, events: list[Event]
) -> dict[str, Any]:
    answers = {}
    for interrupt in checkpoint.interrupts.values():
        if given := playback.answer_to(interrupt, events):
            try:
                answers[interrupt.id] = await runner.check_answer(interrupt, given[0])
            except InvalidArguments:  # today's tool refuses the recorded edit
                answers[interrupt.id] = False
    return answers
