from runtime import LlmAgent, ParallelAgent

root_agent = ParallelAgent(
    "pair", sub_agents=[LlmAgent(name, instruction=name) for name in ("left", "right")]
)
