import pytest

from runtime import SequentialAgent
from runtime.models.scripted import call
from tests.runtime.harness import Chat, llm, prompt, statuses, texts


def to(name):
    return call("transfer_to_agent", agent_name=name)


def targets(agent):
    return [
        name
        for spec in agent.model.requests[0].tools
        for name in spec.parameters["properties"]["agent_name"]["enum"]
    ]


async def test_the_target_runs_in_the_same_turn_and_hears_the_others_as_context():
    billing = llm("Refunded.", name="billing", description="Handles money.")
    desk = llm(["One moment.", to("billing")], name="desk", sub_agents=[billing])
    events = await Chat(desk).send("A refund, please")

    assert [event.author for event in events] == ["desk", "desk", "billing"]
    assert events[1].actions.transfer_to_agent == "billing"
    assert len({event.invocation_id for event in events}) == 1
    assert "- billing: Handles money." in desk.model.requests[0].instruction
    assert {role for role, _ in prompt(billing)} == {"user"}
    assert "[desk] said: One moment." in prompt(billing)[1][1]


async def test_under_an_llm_parent_the_targets_are_children_parent_and_peers():
    billing = llm(to("tech"), name="billing", sub_agents=[llm(name="refunds")])
    tech = llm(to("desk"), name="tech")
    desk = llm(to("billing"), "Back here.", name="desk", sub_agents=[billing, tech])
    events = await Chat(desk).send()

    assert (targets(desk), targets(billing)) == (["billing", "tech"], ["refunds", "desk", "tech"])
    assert (events[-1].text, events[-1].run_path) == ("Back here.", ("desk",))


async def test_under_another_parent_there_is_nobody_to_transfer_to():
    first = llm("A", name="a")
    await Chat(SequentialAgent("steps", sub_agents=[first, llm("B", name="b")])).send()
    assert targets(first) == []


async def test_a_transfer_to_a_stranger_goes_back_to_the_model():
    events = await Chat(llm(to("nobody"), "I'll do it.", sub_agents=[llm(name="child")])).send()
    assert (statuses(events), texts(events)) == (["not_run"], ["I'll do it."])


@pytest.mark.parametrize(("under_a_sequence", "next_speaker"), [(False, "expert"), (True, "desk")])
async def test_the_next_message_goes_to_the_last_speaker_if_it_can_transfer_back(
    under_a_sequence, next_speaker
):
    expert = llm("First", "Second", name="expert")
    child = SequentialAgent("steps", sub_agents=[expert]) if under_a_sequence else expert
    chat = Chat(llm(to(child.name), "Second", name="desk", sub_agents=[child]))
    await chat.send()
    chat.restart()

    [event] = await chat.send()
    assert (event.author, event.text) == (next_speaker, "Second")


async def test_the_next_message_goes_to_the_root_if_the_last_speaker_is_gone():
    chat = Chat(llm(to("expert"), sub_agents=[llm("First", name="expert")]))
    await chat.send()
    chat.restart(llm("Second"))
    assert texts(await chat.send()) == ["Second"]
