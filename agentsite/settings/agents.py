"""Where agents and the default model come from, and the length of a lease."""

from . import env

AGENTSITE_AGENTS_DIR = env.path("AGENTSITE_AGENTS_DIR")
AGENTSITE_EXAMPLES = env.flag("AGENTSITE_EXAMPLES", default=True)

OPENAI_BASE_URL = env.url("OPENAI_BASE_URL", "https", "http")
OPENAI_API_KEY = env.text("OPENAI_API_KEY")
AGENTSITE_MODEL = env.text("AGENTSITE_MODEL")
AGENTSITE_EMBEDDING_MODEL = env.text("AGENTSITE_EMBEDDING_MODEL")
AGENTSITE_LOCAL_MODEL = env.text("AGENTSITE_LOCAL_MODEL", "HuggingFaceTB/SmolLM2-1.7B-Instruct")

AGENTSITE_LEASE_SECONDS = env.number("AGENTSITE_LEASE_SECONDS", 15.0, minimum=1)
