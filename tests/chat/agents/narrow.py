from runtime import LlmAgent, OpenAIModel, tool


@tool(effect="read")
def fetch(size: int) -> str:
    """Read that many characters."""
    return "x" * (size - 3) + "end"


root_agent = LlmAgent("reader", model=OpenAIModel("fake", context_window=8000), tools=[fetch])
