from runtime import LlmAgent

from ._team import payer

root_agent = LlmAgent(
    "root", instruction='call transfer_to_agent {"agent_name": "payer"}', sub_agents=[payer("transfer")]
)
