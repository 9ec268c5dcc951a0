"""The options of one run."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict, cast

from runtime.cancel import CancelHandle
from runtime.errors import ConfigError
from runtime.plugins.base import Plugin, as_plugins
from runtime.prompt.language import Language, check_language
from runtime.storable import savable

MAX_MODEL_CALLS = 100


class AgentOptions(TypedDict, total=False):
    """Options that hold for the whole run or, under `for_agents`, for one agent."""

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


def check_options(options: RunOptions, agent_names: Collection[str]) -> None:
    _check(options, RunOptions.__optional_keys__, "a run")
    savable(options.get("state_delta", {}), "state_delta")
    for name, designated in options.get("for_agents", {}).items():
        if name not in agent_names:
            raise ConfigError(f"for_agents names {name!r}, but the agents are: {', '.join(agent_names)}.")
        _check(designated, AgentOptions.__optional_keys__, f"one agent ({name})")


def _check(options: AgentOptions, known: Collection[str], subject: str) -> None:
    if unknown := [name for name in options if name not in known]:
        raise ConfigError(
            f"{unknown[0]!r} is not an option of {subject}. Those are: {', '.join(sorted(known))}."
        )
    if "language" in options:
        check_language(options["language"])
    savable(options.get("values", {}), "values")
    as_plugins(options.get("callbacks", ()))


def designated_for(options: RunOptions, agent: str) -> AgentOptions:
    return options.get("for_agents", {}).get(agent, cast(AgentOptions, {}))
