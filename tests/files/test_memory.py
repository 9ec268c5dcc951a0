import pytest
from django.urls import reverse

from agentsite.catalog.models import App
from agentsite.ledger import artifacts, state
from agentsite.ledger import models as rows
from agentsite.turns import actions

KINDS = {"memory": rows.Memory, "state": rows.SharedState, "file": rows.Artifact}


def remember(user, app_name, word):
    session = actions.create_session(user, app_name, state={"user:likes": f"{word} value"})
    rows.Memory.objects.create(app=session.app, user=user, digest=word, text=f"<b>{word} memory")
    for text in (b"one", b"two"):
        artifacts.save(session, f"user:{word} file", text, "text/plain")
    return session


def forget(client, kind, pk="", app="notes"):
    return client.post(reverse("files:forget", args=[app]), {"kind": kind, "pk": pk}, follow=True)


def counts(**where):
    return [model.objects.filter(**where).count() for model in KINDS.values()]


def test_users_see_their_own_even_in_an_app_they_can_no_longer_use(client, session, owner, outsider):
    actions.delete_session(owner, remember(owner, "notes", "tea").pk)
    remember(outsider, "notes", "coffee")
    state.apply_delta(session, {"app:motto": "everyone's"})
    App.objects.update(enabled=False)
    page = client.get(reverse("files:memory")).text
    assert all(text in page for text in ("tea value", "&lt;b&gt;tea memory", "tea file"))
    assert not any(text in page for text in ("coffee", "motto"))
    url = reverse("files:remembered_file", args=[rows.Artifact.objects.get(user=owner, version=1).pk])
    assert url in page
    assert client.get(url).getvalue() == b"two"


@pytest.mark.parametrize(("kind", "left"), [("memory", [0, 1, 2]), ("state", [1, 0, 2]), ("file", [1, 1, 0])])
def test_one_thing_is_deleted_and_only_by_its_user(client, session, owner, administrator, kind, left):
    remember(owner, "notes", "tea")
    pk = KINDS[kind].objects.first().pk
    client.force_login(administrator)
    assert "not remembered any more" in forget(client, kind, pk).text
    assert (
        client.get(reverse("files:remembered_file", args=[rows.Artifact.objects.first().pk])).status_code
        == 404
    )
    assert counts() == [1, 1, 2]
    client.force_login(owner)
    assert "Deleted." in forget(client, kind, pk).text
    assert counts() == left


def test_deleting_all_spares_other_apps_other_users_and_sessions(client, session, owner, outsider):
    diary = App.objects.create(name="diary", title="Diary")
    for user, app_name in ((owner, "notes"), (owner, "diary"), (outsider, "notes")):
        remember(user, app_name, "tea")
    attached = artifacts.save(session, "a.txt", b"text", "text/plain")
    assert forget(client, "everything").status_code == 400
    forget(client, "all")
    assert counts(user=owner, app=session.app) == [0, 0, 1]
    assert session.artifacts.get() == attached
    assert counts(app=diary) == counts(user=outsider) == [1, 1, 2]


def test_the_next_turn_no_longer_knows(bank, owner, client, settings):
    session = bank.session(
        owner,
        'call keep {"key": "user:likes", "value": "tea"}',
        'call make_file {"name": "user:a.txt", "text": "private"}',
    )
    assert "user:likes" in state.whole_state(session)
    client.force_login(owner)
    assert "No app remembers anything" in forget(client, "all", app="bank").text
    bank.check_answers_hello(session)
    assert state.whole_state(session) == {}
    assert not any(path.is_file() for path in settings.MEDIA_ROOT.rglob("*"))
