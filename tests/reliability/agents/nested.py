from runtime import AgentTool, LlmAgent

from ._team import payer

middle = LlmAgent(
    "middle", "Delegates.", instruction='call payer {"request": "Pay."}', tools=[AgentTool(payer("nested"))]
)
root_agent = LlmAgent("root", instruction='call middle {"request": "Pay."}', tools=[AgentTool(middle)])
