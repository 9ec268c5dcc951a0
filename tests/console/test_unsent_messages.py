"""A message that an on_user_message hook failed on."""

from agentsite.turns import actions
from tests.console.steps import page_of, rerun, signed_in, with_token

MESSAGE = "my secret is <b>4711</b>"
SHOWN = "my secret is &lt;b&gt;4711&lt;/b&gt;"


def test_only_its_own_user_sees_it_until_retry_sends_it(till, owner, operator):
    session = till.session(owner, MESSAGE, app="till")
    user, console, chat = signed_in(owner), signed_in(operator), f"/sessions/{session.pk}/"
    page = user.get(chat).text
    assert (page.count(SHOWN), page.count('class="bubble"'), "Not sent yet" in page) == (1, 1, True)
    assert console.get(chat).status_code == 404

    in_api = with_token(owner).get(f"/api/apps/till/users/owner/sessions/{session.public_id}")
    assert not any("content" in event for event in in_api.json()["events"])
    rest = ("", "events/1/", "replay/?at=1", "replay/?at=2", "export/", "reruns/")
    others = [
        in_api,
        *(user.get(f"{chat}export.{kind}") for kind in ("md", "json")),
        *(console.get(page_of(session, each)) for each in rest),
        *map(console.get, (f"/admin/live/{session.pk}/", "/admin/live/", "/admin/ledger/session/")),
    ]
    for response in others:
        text = response.getvalue().decode()
        where = response.request["PATH_INFO"]
        assert response.status_code == 200, where
        assert [each for each in ("my secret", 'class="bubble"', "## owner") if each in text] == [], where
    assert till.provider.requests == []

    till.effects.open("screening")
    actions.retry(owner, session.pk)
    assert till.settle(session) == "idle"
    page = user.get(chat).text
    assert (page.count('class="bubble"'), SHOWN in page, "Not sent yet" in page) == (1, True, False)
    assert [request.user_text for request in till.provider.requests] == [MESSAGE]
    assert rerun(operator, session).context["rerun"].status == "same"


def test_its_empty_event_cannot_be_sent_again_and_a_rerun_passes_over_it(till, owner, operator):
    session = till.session(owner, MESSAGE, app="till")
    redo = f"/sessions/{session.pk}/events/1/redo/"
    assert signed_in(owner).get(redo).status_code == signed_in(owner).post(redo).status_code == 404
    till.check_answers_hello(session)
    assert rerun(operator, session).context["rerun"].status == "same"
