from runtime import SequentialAgent

from ._team import clerk, payer

root_agent = SequentialAgent("root", sub_agents=[clerk(), payer("sequential")])
