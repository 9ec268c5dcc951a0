"""Agents whose instruction is the call that the fake provider makes for them."""

from runtime import LlmAgent
from tests.support.agents import bank


def payer(to):
    order = f'call pay {{"amount": 5, "to": "{to}"}}'
    return LlmAgent("payer", "Pays.", instruction=order, tools=[bank.payment("pay", True)])


def clerk():
    return LlmAgent("clerk", "Files.", instruction='call write {"label": "filed"}', tools=[bank.write])
