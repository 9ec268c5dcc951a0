from tests.support.agents.bank import root_agent

__all__ = ["root_agent"]
