"""The adapter for OpenAI-compatible servers. It reads tolerantly and writes strictly."""

from runtime.models.openai.embedder import OpenAIEmbedder
from runtime.models.openai.model import OpenAIModel
from runtime.models.openai.profiles import PROFILES, Profile

__all__ = ["PROFILES", "OpenAIEmbedder", "OpenAIModel", "Profile"]
