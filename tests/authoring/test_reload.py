"""`agentsite up --reload`, as a process."""

import pytest
from django.core.management import CommandError

from agentsite.serving.reloading import Reloader
from tests.api.client import Session
from tests.support.bank import Effects
from tests.support.waiting import wait_until

BANK = """
import words
from runtime import workflow
from tests.support.agents.bank import payment, slow_write

pay, word = payment("pay", True), words.WORD

@workflow(tools=[pay, slow_write])
async def root_agent(ctx, text: str):
    if text == "pay":
        await ctx.call(pay, amount=1)
    if text == "slow":
        await ctx.call(slow_write, gate="slow")
    return f"{word} one"
"""


def test_files_are_picked_up_and_turns_are_not_harmed(make_site, tmp_path):
    (tmp_path / "bank.py").write_text(BANK)
    (tmp_path / "words.py").write_text("WORD = 'old'")
    site = make_site(start=False, up=True, agents_dir=tmp_path, env={"AGENTSITE_EXAMPLES": "false"})
    site.processes[0].arguments.append("--reload")
    api, operator, effects = site.start().api(), site.api("operator"), Effects(site.data_dir)

    def save(name, text):
        reloads = site.log.count("Reloaded")
        (tmp_path / name).write_text(text) if text else (tmp_path / name).unlink()
        wait_until(lambda: site.log.count("Reloaded") > reloads, f"{name} to be picked up")

    def answer():
        session = Session(api)
        session.run("hello")
        return session.texts()[-1]

    waiting, running = Session(api), Session(api)
    waiting.run("pay")
    running.send("slow")
    wait_until(lambda: effects.runs("slow_write"))

    save("bank.py", BANK.replace("one", "two"))
    assert answer() == "old two"
    save("words.py", "WORD = 'new'")
    assert answer() == "new two"

    save("bank.py", f"{BANK}(")
    assert "App bank keeps its last version that loaded. bank.py, line 15: SyntaxError" in site.log
    [approval] = waiting.approvals(operator)
    operator.post(f"/api/approvals/{approval['id']}", json={"decision": "approve"}).raise_for_status()
    effects.open("slow")
    wait_until(lambda: (waiting.texts()[-1], running.texts()[-1]) == ("new two", "old one"))
    assert [run["tool"] for run in effects.runs()] == ["slow_write", "pay"]

    save("bank.py", BANK)
    assert answer() == "new one"
    save("shop.py", BANK)
    assert sorted(api.get("/api/list-apps").json()) == ["bank", "shop"]
    save("shop.py", None)
    assert api.get("/api/list-apps").json() == ["bank"]
    assert site.stop() == [0]


def test_it_needs_a_folder():
    with pytest.raises(CommandError, match="AGENTSITE_AGENTS_DIR"):
        Reloader()
