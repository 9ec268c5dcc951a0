from google.adk.agents import LlmAgent
from google.adk.integrations.openai import OpenAILlm


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


root_agent = LlmAgent(
    name="bench", model=OpenAILlm(model="test-model"), instruction="Do as you are told.", tools=[add]
)
