from runtime import LlmAgent, tool


@tool(approval=True)
def pay(amount: int) -> str:
    """Pay an amount."""
    return "paid"


root_agent = LlmAgent("gated", instruction="Do as you are told.", tools=[pay])
