import pytest

from runtime import ToolContext, set_language
from runtime.models.scripted import call
from runtime.prompt import texts
from runtime.prompt.language import Phrase
from tests.runtime.harness import Chat, llm, results

STATE = {"x": "X", "user:x": "U", "app:x": "A", "名字": "秀才", "data": {"a": [1]}, "trap": "{x}"}


async def filled(instruction):
    await Chat(agent := llm("Hi", instruction=instruction)).send(state_delta=STATE, values={"v": "V"})
    return agent.model.requests[0].instruction


@pytest.mark.parametrize(
    ("instruction", "result"),
    [
        ("{x} {{x}} {user:x} {app:x} {v} {temp:v} {名字}", "X X U A V V 秀才"),
        ("[{x?}] [{missing?}] [{{missing?}}] [{artifact.missing.txt?}]", "[X] [] [] []"),
        ("{data}", '{"a":[1]}'),
        ("{trap}", "{x}"),
        ('{"name": {x}}', '{"name": X}'),
    ],
)
async def test_placeholders_are_filled_once(instruction, result):
    assert await filled(instruction) == result


@pytest.mark.parametrize(
    "literal", ['{"a": {"b": 1}}', "${x}", "${{x}}", r"\{x}", "{ x }", "{}", "{1}", "{x", "a{2,3}", "{a: 1}"]
)
async def test_other_braces_stay(literal):
    assert await filled(literal) == literal


async def test_a_callable_instruction_is_not_filled():
    assert await filled(lambda ctx: ctx.state["x"] + " {x} {missing}") == "X {x} {missing}"


@pytest.mark.parametrize("name", ["missing", "artifact.missing.txt"])
async def test_a_missing_variable_names_agent_and_variable(name):
    [event] = await Chat(llm(instruction=f"{{{name}}}")).send()
    assert event.error.kind == "template"
    assert f"agent 'bot' uses {{{name}}}" in event.error.message


async def test_an_instruction_is_filled_before_each_model_call():
    async def learn(ctx: ToolContext) -> None:
        ctx.state["name"] = "Ann"
        await ctx.artifacts.save("notes.txt", "likes tea")

    agent = llm(call("learn"), "Hi", tools=[learn], instruction="{name?}: {artifact.notes.txt?}")
    await Chat(agent).send()
    assert [request.instruction for request in agent.model.requests] == [": ", "Ann: likes tea"]


@pytest.fixture
def chinese_by_default():
    set_language("zh")
    yield
    set_language("en")


@pytest.mark.parametrize(
    ("app", "run", "start"),
    [
        ({}, {}, "未执行"),
        ({"language": "en"}, {}, "Not run"),
        ({"language": "en"}, {"language": "zh"}, "未执行"),
    ],
)
async def test_a_run_overrides_the_apps_language_which_overrides_the_default(
    chinese_by_default, app, run, start
):
    [result] = results(await Chat(llm(call("nothing"), "Sorry"), **app).send(**run))
    assert result.response["error"].startswith(start)


def test_every_built_in_text_has_the_same_fields_in_both_languages():
    def fields(text):
        return sorted(part.partition("}")[0] for part in text.split("{")[1:])

    for phrase in (value for value in vars(texts).values() if isinstance(value, Phrase)):
        assert not phrase.zh.isascii()
        assert fields(phrase.zh) == fields(phrase.en)
