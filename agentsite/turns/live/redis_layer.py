"""The channel layer of the production size."""

import asyncio
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from channels_redis.pubsub import RedisPubSubChannelLayer
from redis.asyncio import Redis


class BatchingLayer(RedisPubSubChannelLayer):  # type: ignore[misc]
    """The pub/sub layer, since the list-based one silently drops part of a burst. It has one Redis server."""

    def __init__(self, url: str, prefix: str, **options: Any) -> None:
        super().__init__(hosts=[{"address": url, **options}], prefix=prefix)
        self._url, self._options = url, options
        self._group_prefix = f"{prefix}__group__"  # the Redis channels that `group_add` subscribes to
        self._publishers: WeakKeyDictionary[asyncio.AbstractEventLoop, Redis] = WeakKeyDictionary()

    async def group_send_many(self, messages: Sequence[tuple[str, dict[str, Any]]]) -> None:
        """In one round trip. `group_send` takes one each, and a busy loop then falls ever further behind."""
        if (loop := asyncio.get_running_loop()) not in self._publishers:
            self._publishers[loop] = Redis.from_url(self._url, **self._options)
        pipeline = self._publishers[loop].pipeline(transaction=False)
        for group, message in messages:
            pipeline.publish(self._group_prefix + group, self.serialize(message))
        await pipeline.execute()
