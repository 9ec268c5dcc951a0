import ast
import inspect
import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "plugins.md"


async def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL), {}
    assert len(examples) == 8
    for number, example in enumerate(examples, 1):
        outcome = eval(compile(example, f"example {number}", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.isawaitable(outcome):
            await outcome
