import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from runtime.errors import ModelError
from runtime.models.base import Message, ModelRequest
from runtime.models.openai import OpenAIEmbedder, OpenAIModel
from runtime.parts import Text

KEY = "sk-environment"


async def ask(kind, **options):
    if kind is OpenAIEmbedder:
        return await kind("m", max_retries=0, **options).embed(["Hi"])
    request = ModelRequest(messages=[Message("user", (Text("Hi"),))])
    return await kind("m", max_retries=0, **options).complete(request)


@pytest.mark.parametrize("kind", [OpenAIModel, OpenAIEmbedder])
@pytest.mark.parametrize(
    ("set_for", "options", "sent"),
    [
        ("", {}, True),
        ("", {"profile": "openai"}, True),
        ("", {"base_url": "https://API.openai.com:443/"}, True),
        ("", {"base_url": "http://api.openai.com/v1"}, False),
        ("", {"base_url": "https://api.openai.com.other.test/v1"}, False),
        ("", {"profile": "deepseek"}, False),
        ("", {"profile": "azure", "base_url": "https://other.test/v1"}, False),
        ("https://own.test/a/v1", {}, True),
        ("https://own.test/a/v1", {"base_url": "https://own.test/a/v1/chat/completions"}, True),
        ("https://own.test/a/v1", {"base_url": "https://own.test/b/v1"}, False),
        ("https://own.test/a/v1", {"base_url": "https://own.test:8443/a/v1"}, False),
        ("https://own.test/a/v1", {"profile": "openai"}, False),
    ],
)
async def test_the_environments_key_goes_only_to_its_address(monkeypatch, kind, set_for, options, sent):
    monkeypatch.setenv("OPENAI_BASE_URL", set_for)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    seen = []
    transport = httpx.MockTransport(
        lambda request: seen.extend(request.headers.values()) or httpx.Response(401)
    )
    with pytest.raises(ModelError, match="Check OPENAI_API_KEY" if sent else "goes only to OPENAI_BASE_URL"):
        await ask(kind, transport=transport, **options)
    assert (KEY in str(seen)) == sent


@pytest.mark.parametrize("kind", [OpenAIModel, OpenAIEmbedder])
async def test_a_redirect_is_not_followed(kind):
    paths = []

    class Redirects(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Redirects) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with suppress(ModelError):
            await ask(kind, base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key=KEY)
        server.shutdown()
    assert len(paths) == 1
