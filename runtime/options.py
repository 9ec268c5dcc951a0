"""The options of one run."""

from collections.abc import Collection, Mapping, Sequence
from types import UnionType
from typing import Any, TypedDict, cast

from runtime.cancel import CancelHandle
from runtime.errors import ConfigError
from runtime.jsondata import require_json
from runtime.plugins.base import Plugin, as_plugins
from runtime.prompt.language import Language, check_language

MAX_MODEL_CALLS = 100


class AgentOptions(TypedDict, total=False):
    """Options that apply to the whole run or, under `for_agents`, to one agent."""

    streaming: bool
    timeout: float | None
    language: Language
    max_model_calls: int
    values: Mapping[str, Any]
    callbacks: Plugin | Sequence[Plugin]
    options: Sequence[object]  # your own, which an agent asks for by type with `ctx.option`


class RunOptions(AgentOptions, total=False):
    state_delta: Mapping[str, Any]
    save_input_blobs_as_artifacts: bool
    checkpoint_id: str
    cancel: CancelHandle
    for_agents: Mapping[str, AgentOptions]


_KINDS: dict[str, tuple[type | UnionType, str]] = {
    "timeout": (int | float, "a number of seconds"),
    "max_model_calls": (int, "a whole number"),
    "options": (Sequence, "a list"),
    "checkpoint_id": (str, "a string"),
    "cancel": (CancelHandle, "a CancelHandle"),
    **dict.fromkeys(["values", "state_delta", "for_agents"], (Mapping, "a dict")),
}


def checked_options(given: RunOptions, agent_names: Collection[str]) -> RunOptions:
    """Validate the options, and drop those that are None, which means the default."""
    options = _checked(given, RunOptions.__optional_keys__, "a run")
    require_json(options.get("state_delta", {}), "state_delta")
    per_agent = {}
    for name, own in options.get("for_agents", {}).items():
        if name not in agent_names:
            raise ConfigError(f"for_agents names {name!r}, but the agents are: {', '.join(agent_names)}.")
        per_agent[name] = _checked(own, AgentOptions.__optional_keys__, f"one agent ({name})")
    return cast(RunOptions, options | {"for_agents": per_agent})


def _checked(given: Mapping[str, Any], known: Collection[str], subject: str) -> dict[str, Any]:
    if unknown := [name for name in given if name not in known]:
        raise ConfigError(
            f"{unknown[0]!r} is not an option of {subject}. Those are: {', '.join(sorted(known))}."
        )
    options = {name: value for name, value in given.items() if value is not None}
    for name, (kind, wanted) in _KINDS.items():
        if name in options and not isinstance(options[name], kind):
            raise ConfigError(f"The option {name} is {wanted}, not {options[name]!r}.")
    if "language" in options:
        check_language(options["language"])
    require_json(options.get("values", {}), "values")
    as_plugins(options.get("callbacks", ()))
    return options


def designated_for(options: RunOptions, agent: str) -> AgentOptions:
    return options.get("for_agents", {}).get(agent, cast(AgentOptions, {}))
