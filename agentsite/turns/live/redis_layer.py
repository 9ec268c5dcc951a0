from collections.abc import Sequence
from typing import Any

from channels_redis.pubsub import RedisPubSubChannelLayer


class BatchingLayer(RedisPubSubChannelLayer):  # type: ignore[misc]
    """The pub/sub layer, since the list-based one silently drops part of a burst. It has one Redis server."""

    async def group_send_many(self, messages: Sequence[tuple[str, dict[str, Any]]]) -> None:
        """In one round trip. `group_send` takes one each, and a busy loop then falls ever further behind."""
        layer = self._get_layer()
        [server] = layer._shards
        server._ensure_redis()
        pipeline = server._redis.pipeline(transaction=False)
        for group, message in messages:
            pipeline.publish(layer._get_group_channel_name(group), self.serialize(message))
        await pipeline.execute()
