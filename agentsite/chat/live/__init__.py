"""Keeps an open page in step with its session, over a websocket. `consumer` describes the wire format."""
