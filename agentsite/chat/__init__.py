"""The pages where people talk to agents."""
