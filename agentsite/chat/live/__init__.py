"""Updates a session's open page over a websocket. `consumer` describes the wire format."""
