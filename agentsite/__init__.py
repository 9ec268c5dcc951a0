"""A self-hosted site that runs LLM agents."""

__version__ = "0.1.0"
