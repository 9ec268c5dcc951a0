"""As much of the test app "bank" as `adk_program.py` uses, written for ADK."""

from google.adk.agents import LlmAgent
from google.adk.integrations.openai import OpenAILlm
from google.adk.tools import FunctionTool


def look(label: str) -> str:
    """Read something."""
    return f"saw {label}"


def confirm_pay(amount: int) -> str:
    """Pay an amount."""
    return f"paid {amount}"


root_agent = LlmAgent(
    name="teller",
    model=OpenAILlm(model="test-model"),
    tools=[look, FunctionTool(confirm_pay, require_confirmation=True)],
)
