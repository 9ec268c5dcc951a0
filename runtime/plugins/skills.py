"""Skills: folders of instructions that a model knows by description, and loads when it needs one."""

import os
import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from runtime.context import Context, ToolContext
from runtime.errors import ConfigError, ToolError
from runtime.models.base import ModelRequest
from runtime.plugins.base import Plugin
from runtime.plugins.instruction import add_instruction
from runtime.prompt.language import Phrase
from runtime.tools.base import Tool
from runtime.tools.function import tool

SKILL_FILE = "SKILL.md"
MAX_FILE_BYTES = 256 * 1024
MAX_LISTED_FILES = 100

AVAILABLE = Phrase(
    en="If one of these skills suits the request, load it with load_skill first, then follow it.\n{skills}",
    zh="当请求适合下列某项技能时，请先用它的名字调用 load_skill，再照着执行。\n{skills}",
)
LOAD = Phrase(
    en="Load a skill's instructions or, with `file`, one of the files that come with it.",
    zh="加载某项技能的说明；指定 `file` 时，加载它附带的某个文件。",
)
FILES = Phrase(en="\n\n[This skill's files: {files}]", zh="\n\n[此技能附带的文件：{files}]")
NO_SUCH_SKILL = Phrase(
    en="There is no skill {name}. The skills are: {known}.",
    zh="没有名为 {name} 的技能。可用的技能：{known}。",
)
NO_SUCH_FILE = Phrase(en="The skill {name} has no file {file}.", zh="技能 {name} 没有文件 {file}。")

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, slots=True)
class _Skill:
    name: str
    description: str
    body: str
    folder: Path

    def files(self) -> list[str]:
        """The skill's files, except hidden files and links that lead out of its folder."""
        inside = (
            p for p in self.folder.rglob("*") if p.is_file() and p.resolve().is_relative_to(self.folder)
        )
        names = (path.relative_to(self.folder).as_posix() for path in inside)
        return sorted(name for name in names if name != SKILL_FILE and "/." not in f"/{name}")


class Skills(Plugin):
    """Each folder is a skill, or holds skills: folders with a SKILL.md. They are validated at once."""

    def __init__(self, *folders: str | os.PathLike[str]) -> None:
        if not folders:
            raise ConfigError("Skills needs at least one folder.")
        self.by_name: dict[str, _Skill] = {}
        for skill in (_read_skill(path) for folder in folders for path in _find_skills(Path(folder))):
            if (first := self.by_name.setdefault(skill.name, skill)).folder != skill.folder:
                raise ConfigError(f"Two skills are named {skill.name!r}: {first.folder} and {skill.folder}.")
        self._tool = tool(self._load, name="load_skill", description=LOAD, effect="read")

    def tools(self) -> Sequence[Tool]:
        return (self._tool,)

    async def before_model(self, ctx: Context, request: ModelRequest) -> None:
        listed = "\n".join(f"- {skill.name}: {skill.description}" for skill in self.by_name.values())
        add_instruction(request, AVAILABLE(ctx.language, skills=listed))

    def _load(self, name: str, ctx: ToolContext, file: str | None = None) -> str:
        """An agent has one `load_skill`, however many of these plugins apply to it."""
        skills = ChainMap(*(each.by_name for each in ctx.plugins if isinstance(each, Skills)))
        if (skill := skills.get(name)) is None:
            raise ToolError(NO_SUCH_SKILL(ctx.language, name=name, known=", ".join(skills)))
        files, file = skill.files(), (file or SKILL_FILE).removeprefix("./")
        if file == SKILL_FILE:
            return skill.body + (
                FILES(ctx.language, files=", ".join(files[:MAX_LISTED_FILES])) if files else ""
            )
        if file not in files:
            raise ToolError(NO_SUCH_FILE(ctx.language, name=name, file=file))
        return _read_text(skill.folder / file, shown_as=file)


def _find_skills(folder: Path) -> list[Path]:
    if found := [*folder.glob(SKILL_FILE)] or sorted(folder.glob(f"*/{SKILL_FILE}")):
        return found
    raise ConfigError(
        f"There is no {SKILL_FILE} in {folder.absolute()}, or in any folder directly inside it."
    )


def _read_skill(path: Path) -> _Skill:
    if not (match := _FRONT_MATTER.match(_read_text(path, shown_as=str(path)))):
        raise ConfigError(f"{path} must start with its name and description, between two lines of ---.")
    try:
        fields = yaml.safe_load(match[1])
    except yaml.YAMLError as error:
        raise ConfigError(f"The top of {path} is not YAML. Quote any value with a colon. {error}") from None
    description = fields.get("description") if isinstance(fields, dict) else None
    if not isinstance(description, str) or not description.strip():
        raise ConfigError(f"{path} needs a description: a model picks its skills by that.")
    folder = path.parent.resolve()
    return _Skill(
        str(fields.get("name") or folder.name), " ".join(description.split()), match[2].strip(), folder
    )


def _read_text(path: Path, *, shown_as: str) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"{shown_as} is larger than {MAX_FILE_BYTES // 1024} KB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{shown_as} is not UTF-8 text.") from None
