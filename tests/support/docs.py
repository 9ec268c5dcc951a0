"""Runs the examples in the docs."""

import ast
import inspect
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


async def run_examples(page):
    """Run a page's Python blocks in order, in one namespace, and return how many there were."""
    examples, names = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL), {}
    for number, example in enumerate(examples, 1):
        code = compile(example, f"{page}, example {number}", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.isawaitable(outcome := eval(code, names)):
            await outcome
    return len(examples)
