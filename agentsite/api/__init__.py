"""The HTTP API: the routes of `adk api_server`, and our own."""
