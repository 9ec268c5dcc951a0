"""Files that come with a message."""

import pytest

from runtime import File, Text
from tests.runtime.harness import Chat, custom, heard, llm

PHOTO = File("photo.png", "image/png", b"\x89PNG")


@pytest.mark.parametrize("accepts_images", [True, False])
async def test_a_saved_blob_is_a_reference_in_the_log_and_an_image_to_a_model_that_takes_one(accepts_images):
    chat = Chat(agent := llm("Nice"))
    agent.model.accepts_images = accepts_images
    await chat.send([Text("Look"), PHOTO], save_input_blobs_as_artifacts=True)

    session = await chat.session()
    assert session.events[0].content[1] == File("photo.png", "image/png", version=0)
    assert (await chat.runner.artifact_store.load(session.key, "photo.png")).data == PHOTO.data
    sent = [part.data for part in agent.model.requests[0].messages[0].parts if isinstance(part, File)]
    assert sent == [PHOTO.data] * accepts_images
    assert "photo.png" in heard(agent)


async def test_without_a_store_saving_blobs_is_a_clear_error_and_the_message_is_kept():
    chat = Chat(llm(), artifact_store=None)
    [event] = await chat.send(PHOTO, save_input_blobs_as_artifacts=True)

    assert "no artifact store" in event.error.message
    assert (await chat.log())[0].content == [PHOTO]


async def test_without_a_store_memory_is_a_clear_error():
    [event] = await Chat(custom("bot", lambda ctx: ctx.memory.search("tea")), memory_store=None).send()
    assert "no memory store" in event.error.message
