"""Apps, model providers and MCP servers, and how an app's agent is built from them."""
