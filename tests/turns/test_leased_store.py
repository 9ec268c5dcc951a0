"""What the leased store does beyond the contract of every store."""

import asyncio

import pytest

from agentsite.catalog.models import App
from agentsite.ledger import database
from agentsite.ledger import models as rows
from agentsite.turns import actions, waking
from agentsite.turns.live import broadcast
from runtime import Actions, Event
from runtime.checkpoint import Checkpoint
from runtime.errors import StateChanged
from runtime.operations import Failure, Operation
from runtime.state import MISSING
from runtime.stores.sessions import Step
from tests.turns.leasing import leased_store


@pytest.fixture
def new_store(transactional_db, owner, settings, monkeypatch):
    settings.AGENTSITE_TURNS_PER_USER = 0
    for module, notify in ((broadcast, "send"), (broadcast, "post"), (waking, "_notify")):
        monkeypatch.setattr(module, notify, lambda *_: None)
    App.objects.create(name="app")

    async def new_store():
        store = await leased_store((await database.run(actions.create_session, owner, "app")).pk)
        await store.get(store.key)
        return store

    return new_store


async def commit(store, revision, *events, turn="t", status="running", **fields):
    checkpoint = Checkpoint(
        id=store.checkpoint_id,
        session=store.key,
        invocation_id=turn,
        agent="a",
        revision=revision,
        status=status,
    )
    await store.commit(Step(checkpoint=checkpoint, events=events, **fields), store.checkpoints)


def setting(delta):
    return Event(author="a", actions=Actions(state_delta=delta))


async def test_operations_are_those_of_the_unfinished_turn_and_their_rows_outlive_it(new_store, owner):
    store = await new_store()
    first = Operation(key="z" + "".join(map(str, range(3000))), name="pay", value={"z": 1, "a": None})
    second = Operation(key="a", name="ask", failure=Failure(types=("builtins:OSError",), message="no"))
    await commit(store, 1, operations=[first])
    await commit(store, 2, operations=[second], status="failed")
    assert (await store.get(store.key)).operations == [first, second]
    await commit(store, 3, status="finished")
    assert (await store.get(store.key)).operations == []
    await commit(store, 4, turn="next", operations=[second])
    assert (await store.get(store.key)).operations == [second]

    assert await database.run(rows.Operation.objects.count) == 3
    await database.run(actions.delete_session, owner, store.lease.session_id)
    assert await database.run(rows.Operation.objects.count) == 0


@pytest.mark.parametrize("key", ["user:n", "app:n"])
async def test_racing_sessions_lose_no_update_of_a_key_that_did_not_exist(new_store, key):
    async def count(store):
        seen = MISSING
        for revision in (1, 2, 3):
            while True:
                new = 1 if seen is MISSING else seen + 1
                try:
                    await commit(store, revision, setting({key: new}), expected_state={key: seen})
                    break
                except StateChanged as changed:
                    seen = changed.current[key]
            seen = new

    stores = [await new_store() for _ in range(8)]
    await asyncio.gather(*map(count, stores))
    assert await stores[0].shared_state(stores[0].key) == {key: 24}
    assert await database.run(rows.Event.objects.count) == 24


async def test_a_step_that_missed_a_patch_is_refused_and_can_be_committed_again(new_store, owner):
    store = await new_store()
    session = await store.get(store.key)
    await database.run(actions.patch_state, owner, store.lease.session_id, {"n": 5, "other": 1})
    event, absent = setting({"n": 1}), {"app:unset": MISSING}
    with pytest.raises(StateChanged) as refused:
        await commit(store, 1, event, expected_state={"n": MISSING, **absent})
    assert refused.value.current == {"n": 5}

    session.state["n"] = event.actions.state_delta["n"] = 6
    await commit(store, 1, event, expected_state={"n": 5, **absent})
    assert event.seq == 2
    assert session.state == (await store.get(store.key)).state == {"n": 6, "other": 1}
