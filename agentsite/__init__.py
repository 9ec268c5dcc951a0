"""A self-hosted site that runs LLM agents."""
