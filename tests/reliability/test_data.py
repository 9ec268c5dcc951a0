import json

from tests.reliability.conversation import Conversation
from tests.support.provider import call, calls, say

DIRTY, CLEAN = "\0\ud83d", "\ufffd\ufffd"


def test_unstorable_values_pass_the_database_and_the_channel_layer(site, provider, effects):
    provider.script(
        calls(*(call("garble", {"text": DIRTY, "fail": fail}) for fail in (False, True))), say(DIRTY, ".")
    )
    conversation = Conversation(site)
    with conversation.watched() as watcher:
        body = json.dumps({"text": DIRTY})  # escaped, since UTF-8 has no half emoji
        site.api("owner").post(f"{conversation.path}/messages", content=body).raise_for_status()
        conversation.wait_for("idle")
        watcher.check_saw_all(conversation)

    assert conversation.texts() == [CLEAN, f"{CLEAN}."]
    assert effects.args("garble") == [{"text": CLEAN}] * 2
    assert [result.response for result in conversation.results()] == [
        [CLEAN, "NaN", "/w==", "1.10", "2030-01-02"],
        {"error": f"Interrupted, may have taken effect: ValueError: {CLEAN}"},
    ]
    conversation.check_answers_hello()
