from runtime import LoopAgent

from ._team import clerk, payer

root_agent = LoopAgent("root", sub_agents=[clerk(), payer("loop")], max_iterations=1)
