import pytest

from runtime.errors import ConfigError
from runtime.plugins.skills import Skills
from tests.runtime.plugins.kit import chat_with, use

SKILL = """---
name: refunds
description: >
  Handle a refund
  of {order}.
---
Ask for the receipt.
---
收据
"""


def write(folder, name, content):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize("saved", [SKILL, "\ufeff" + SKILL.replace("\n", "\r\n")], ids=["unix", "notepad"])
async def test_descriptions_are_listed_and_bodies_loaded_on_demand(tmp_path, saved):
    write(tmp_path, "a/SKILL.md", saved)
    write(tmp_path, "tax/SKILL.md", "---\ndescription: Work out tax.\n---")
    chat = chat_with(Skills(tmp_path), instruction="Be kind.")

    assert (await use(chat, "load_skill", name="refunds")).response == "Ask for the receipt.\n---\n收据"
    instruction = chat.runner.agent.model.requests[0].instruction
    assert instruction.startswith("Be kind.")
    assert instruction.endswith("- refunds: Handle a refund of {order}.\n- tax: Work out tax.")
    assert "receipt" not in instruction
    assert "The skills are: refunds, tax." in (await use(chat, "load_skill", name="nope")).text


async def test_only_a_skills_own_files_can_be_loaded(tmp_path):
    for name, text in {"a/SKILL.md": SKILL, "a/forms/r.md": "Form", "a/.env": "hush", "out": "hush"}.items():
        write(tmp_path, name, text)
    (tmp_path / "a/link").symlink_to(tmp_path / "out")
    chat = chat_with(Skills(tmp_path / "a"))

    assert (await use(chat, "load_skill", name="refunds")).response.endswith("files: forms/r.md]")
    assert (await use(chat, "load_skill", name="refunds", file="./forms/r.md")).response == "Form"
    for file in ("../out", str(tmp_path / "out"), "link", ".env"):
        assert "has no file" in (await use(chat, "load_skill", name="refunds", file=file)).text


async def test_the_listing_comes_in_chinese(tmp_path):
    write(tmp_path, "SKILL.md", SKILL)
    chat = chat_with(Skills(tmp_path))
    chat.runner.agent.model.otherwise = "好"
    await chat.send(language="zh")
    [request] = chat.runner.agent.model.requests
    assert "技能" in request.instruction
    assert "技能" in request.tools[0].description


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Just a body.", "must start with"),
        ("---\nname: a\n---\n", "needs a description"),
        ("---\ndescription: Use when: ever\n---\n", "Quote any value"),
        (SKILL.encode("utf-16"), "not UTF-8"),
        (SKILL + "x" * 300_000, "larger than 256 KB"),
        (SKILL, "Two skills are named 'refunds'"),
    ],
    ids=range(6),
)
def test_a_bad_skill_is_refused_at_once_by_name(tmp_path, content, cause):
    write(tmp_path, "a/SKILL.md", SKILL)
    write(tmp_path, "b/SKILL.md", content)
    with pytest.raises(ConfigError, match=cause) as raised:
        Skills(tmp_path)
    assert str(tmp_path / "b") in str(raised.value)


def test_a_folder_with_no_skill_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"There is no SKILL\.md"):
        Skills(tmp_path / "missing")


async def test_the_skills_of_two_plugins_can_all_be_loaded(tmp_path):
    for name in "ab":
        write(tmp_path, f"{name}/SKILL.md", f"---\ndescription: Helps.\n---\nDo {name}.")
    chat = chat_with(Skills(tmp_path / "a"), callbacks=[Skills(tmp_path / "b")])
    assert [(await use(chat, "load_skill", name=name)).response for name in "ab"] == ["Do a.", "Do b."]
