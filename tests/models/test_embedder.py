import json

import httpx
import pytest

from runtime.errors import ModelError
from runtime.models.openai import OpenAIEmbedder
from tests.support.provider import embed


def embedder_served(handle, **options):
    return OpenAIEmbedder("e", "http://provider.test/v1", transport=httpx.MockTransport(handle), **options)


async def test_one_vector_for_each_text(provider):
    texts = ["red fox", "", "half \ud83d"]
    assert await OpenAIEmbedder("e", provider.base_url).embed(texts) == [embed(text) for text in texts]


async def test_batches_are_retried_and_keep_their_order():
    sizes = []

    def handle(request):
        texts = json.loads(request.content)["input"]
        sizes.append(len(texts))
        data = [{"index": index, "embedding": [int(text)]} for index, text in enumerate(texts)]
        return httpx.Response(503 if len(sizes) == 2 else 200, json={"data": data[::-1]})

    embedder = embedder_served(handle, profile="dashscope", retry_delay=0)
    assert await embedder.embed([str(n) for n in range(12)]) == [[n] for n in range(12)]
    assert await embedder.embed([]) == []
    assert sizes == [10, 2, 2]


@pytest.mark.parametrize("body", ["<html>", '{"data": []}', '{"data": [{"embedding": null}]}'])
async def test_a_reply_without_vectors_is_an_error(body):
    with pytest.raises(ModelError, match="one embedding for each text"):
        await embedder_served(lambda request: httpx.Response(200, text=body)).embed(["a"])
