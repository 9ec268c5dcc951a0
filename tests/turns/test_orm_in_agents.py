"""Agents' code uses the ORM as any Django code does."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group, User
from django.db import connection
from django.utils.translation import gettext_lazy

from runtime import Callbacks, tool
from runtime.models.scripted import call
from tests.runtime.harness import Chat, llm, results, texts, waiting

pytestmark = pytest.mark.django_db(transaction=True)


def send(agent):
    return async_to_sync(Chat(agent, tool_executor=ClosingThreads()).send)()


class ClosingThreads(ThreadPoolExecutor):
    def submit(self, function, *args):
        return super().submit(self._then_close, function, *args)

    @staticmethod
    def _then_close(function, *args):
        try:
            return function(*args)
        finally:
            connection.close()


def test_a_queryset_is_all_its_rows():
    Group.objects.all().delete()
    Group.objects.bulk_create(Group(name=f"g{number:02}") for number in range(30))
    user, names = (
        User.objects.create_user("ann", password="secret"),
        [f"g{number:02}" for number in range(30)],
    )

    def values():
        return Group.objects.order_by("name").values("name")

    async def rows():
        return {"groups": Group.objects.order_by("name"), "user": user, "label": gettext_lazy("Waiting")}

    agent = llm([call("values"), call("rows")], "Done", tools=[values, rows])
    plain, nested = (result.response for result in results(send(agent)))

    assert plain == [{"name": name} for name in names]
    assert [row["name"] for row in nested["groups"]] == names
    assert (nested["user"]["username"], nested["label"]) == ("ann", "Waiting")
    assert "password" not in nested["user"]


def test_sync_predicates_instructions_and_hooks_may_query():
    User.objects.create_user("ann")
    agent = llm(
        call("pay"),
        tools=[tool(lambda: "paid", name="pay", approval=lambda: User.objects.exists())],
        instruction=lambda ctx: f"{User.objects.count()} user",
        callbacks=Callbacks(before_model=lambda ctx, request: ctx.emit(User.objects.get().username)),
    )
    events = send(agent)
    assert (texts(events), waiting(events)[0].tool) == (["ann"], "pay")
    assert agent.model.requests[0].instruction == "1 user"
