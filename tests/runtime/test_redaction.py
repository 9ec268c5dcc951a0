"""What a hook removes reaches neither the log nor a model, however the turn ends."""

from dataclasses import replace

from runtime import Callbacks, Chain, SequentialAgent, Text, ToolError, tool
from runtime.models.scripted import call
from runtime.parts import FunctionResponse
from tests.runtime.harness import Chat, counted, llm

SECRET = "4111-1111"


@tool(effect="read")
def card() -> str:
    return SECRET


def redact(ctx, event):
    parts = [replace(p, response="***") if isinstance(p, FunctionResponse) else p for p in event.content]
    return replace(event, content=parts)


def down(*arguments):
    raise RuntimeError("The redactor is down.")


async def check_hidden(chat, agent):
    assert agent.model.requests
    assert SECRET not in repr([(each.instruction, each.messages) for each in agent.model.requests])
    assert SECRET not in "".join(event.to_json() for event in await chat.log())


def raising(error):
    @tool
    def pay():
        raise error

    return llm(call("pay"), "ok", "ok", tools=[pay])


async def test_the_error_of_a_write_whose_outcome_is_unknown():
    agent = raising(OSError(f"POST /charge?key={SECRET}"))
    chat = Chat(agent, plugins=[Callbacks(on_tool_error=lambda ctx, tool, args, error: "It failed.")])
    await chat.send()
    await check_hidden(chat, agent)


async def test_an_error_whose_hook_fails():
    agent = raising(ToolError(f"Card {SECRET} is declined."))
    chat = Chat(agent, plugins=[Callbacks(on_tool_error=down)])
    await chat.send()
    await chat.resume()
    await check_hidden(chat, agent)


async def test_a_result_that_the_hooks_exception_quotes():
    agent = llm(call("card"), "ok", "ok", tools=[card])
    chat = Chat(agent, plugins=[Callbacks(after_tool=lambda ctx, tool, args, result: int(result))])
    await chat.send()
    await chat.send()
    await check_hidden(chat, agent)


async def test_a_result_whose_on_event_fails_before_the_next_message():
    agent = llm(call("card"), "ok", tools=[card])
    chat = Chat(
        agent, plugins=[Callbacks(on_event=lambda ctx, event: (event.function_responses and down()) or None)]
    )
    await chat.send()
    await chat.send()
    await check_hidden(chat, agent)


async def test_a_result_of_a_round_that_a_new_message_ends():
    pay = counted(approval=True)
    agent = llm([call("card"), call("pay")], "ok", tools=[card, pay], callbacks=Callbacks(on_event=redact))
    chat = Chat(SequentialAgent("root", sub_agents=[agent]))
    await chat.send()
    await chat.send("never mind")
    await check_hidden(chat, agent)


async def test_a_message_after_a_transfer_away_from_the_agent_with_the_hook():
    helper = llm("ok", "ok", name="helper")
    hook = Callbacks(on_user_message=lambda ctx, message: message.text.replace(SECRET, "***"))
    chat = Chat(llm(call("transfer_to_agent", agent_name="helper"), sub_agents=[helper], callbacks=hook))
    await chat.send(SECRET)
    await chat.send(SECRET)
    await check_hidden(chat, helper)


def without_secret(ctx, event):
    node = event.node and replace(event.node, value="***")
    return replace(event, content=[Text(event.text.replace(SECRET, "***"))] if event.text else [], node=node)


async def test_the_typed_copies_of_a_text_and_the_values_of_a_graph():
    hooks = Callbacks(on_user_message=without_secret, on_event=without_secret)
    chat = Chat(Chain("cards", lambda given: {"given": given, "card": SECRET}), plugins=[hooks])
    events = await chat.send(None, input={"card": SECRET})
    assert events[-1].text.count("***") == 2
    assert SECRET not in "".join(event.to_json() for event in await chat.log())
