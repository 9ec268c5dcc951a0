from runtime import ParallelAgent

from ._team import clerk, payer

root_agent = ParallelAgent("root", sub_agents=[clerk(), payer("parallel")])
