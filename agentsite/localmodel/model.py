"""The built-in model as agents see it: a request waits until it is ready."""

import asyncio
import logging
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from agentsite.catalog import from_code
from agentsite.localmodel.supervisor import CONTEXT_WINDOW, ModelProcess
from runtime import Callbacks, Context, GenerationSettings, OpenAIModel, Runner
from runtime.errors import ModelError
from runtime.models.base import Model, ModelOutput, ModelRequest

logger = logging.getLogger(__name__)

# A small model picks tools best at temperature 0, and may not stop by itself.
SETTINGS = GenerationSettings(temperature=0, max_tokens=1024)
STALL_SECONDS = 900  # it serves one request at a time, and a CPU reads a long prompt slowly


class BuiltInModel(Model):
    name = "built-in"
    context_window = CONTEXT_WINDOW

    def __init__(self, source: str, folder: Path) -> None:
        self.source = source
        self.process: ModelProcess | None = None
        self._folder = folder
        self._lock = threading.Lock()

    def start(self) -> ModelProcess:
        """Returns at once. It starts again if the last attempt failed, so the next message is a retry."""
        with self._lock:
            if self.process is None or self.process.status.stage == "failed":
                logger.info("No provider is configured, so the built-in model starts: %s", self.source)
                self.process = ModelProcess(self.source, self._folder, self._warm_up)
            return self.process

    def stop(self) -> None:
        if self.process:
            self.process.stop()

    async def generate(self, request: ModelRequest) -> AsyncGenerator[ModelOutput, None]:
        process = self.start()
        await asyncio.wrap_future(process.startup)
        if (status := process.status).stage == "failed":
            raise ModelError(status.failure)
        async with aclosing(_client(status.address, process.key).generate(request)) as outputs:
            async for output in outputs:
                yield output

    def _warm_up(self) -> None:
        """Prefill the server's prompt cache with the first example's prompt, to speed up the first reply."""
        if not (self.process and (example := next(iter(from_code.examples().values()), None))):
            return
        client = _client(self.process.status.address, self.process.key)

        async def read_prompt(ctx: Context, request: ModelRequest) -> str:
            with suppress(ModelError):
                await client.complete(replace(request, settings=GenerationSettings(max_tokens=1)))
            return "Ready."

        async def run() -> None:
            plugins = [*example.plugins, Callbacks(before_model=read_prompt)]
            runner = Runner(app_name=example.name, agent=example.agent_for(self), model=self, plugins=plugins)
            async for _ in runner.query("Hello"):
                pass

        asyncio.run(run())


@lru_cache(maxsize=1)
def _client(address: str, key: str) -> OpenAIModel:
    return OpenAIModel(
        BuiltInModel.name,
        profile="llamacpp",
        base_url=f"{address}/v1",
        api_key=key,
        settings=SETTINGS,
        stall_timeout=STALL_SECONDS,
        retry_delay=0.05,  # the server may close a connection just as it is used again
        setting_names={"base_url": "the built-in model's server.log"},
    )
