"""An agent for long jobs: it plans with a to-do list, hands parts to sub-agents, and keeps files."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from runtime.agents.base import Agent, as_agent, check_name
from runtime.agents.llm import LlmAgent
from runtime.context import AgentLike, Context, Instruction, ToolContext
from runtime.errors import ConfigError
from runtime.jsondata import digest, to_json
from runtime.models.base import GenerationSettings, Model, ModelRequest, ToolSpec
from runtime.parts import FunctionCall
from runtime.plugins.base import Callbacks, Plugin, as_plugins
from runtime.plugins.files import Files
from runtime.plugins.instruction import add_instruction
from runtime.prompt.language import Phrase
from runtime.tools.base import Tool, Toolset, object_schema
from runtime.tools.function import tool

TODOS = "todos"  # the key in session state
GENERAL = "general"
MAX_TODOS = 100

PLANNING = Phrase(
    en="For a job of several steps, plan it with write_todos and update the list as each step starts and "
    "ends. Hand large, self-contained parts to sub-agents with task. Keep long material in files. "
    "Answer a simple request directly.",
    zh="遇到多步骤的工作，先用 write_todos 制定计划，并在每一步开始和结束时更新清单。"
    "把较大且独立的部分用 task 交给子智能体。较长的材料请存入文件。简单的请求直接回答。",
)
CURRENT_TODOS = Phrase(en="Your to-do list so far: {todos}", zh="你目前的待办清单：{todos}")
WRITE_TODOS = Phrase(
    en="Replace the to-do list, which the user sees. Always send the whole list.",
    zh="替换用户可见的待办清单。每次都要发送完整的清单。",
)
TODOS_WRITTEN = Phrase(en="{done} of {count} completed.", zh="共 {count} 项，已完成 {done} 项。")
TASK = Phrase(
    en="Hand a piece of work to a sub-agent, and get its report. It sees nothing but `request`, so put all "
    "it needs there. Tasks in one reply run at the same time. The agents:\n{agents}",
    zh="把一项工作交给子智能体，并得到它的报告。它只能看到 `request`，所以请写全它需要的信息。"
    "同一次回复中的多个任务会同时执行。可用的智能体：\n{agents}",
)
GENERAL_DESCRIPTION = Phrase(
    en="Does any kind of work, with your tools and files.",
    zh="可以做任何类型的工作，使用与你相同的工具和文件。",
)
WORKING_ALONE = Phrase(
    en="You are doing one part of a larger job for another agent. It will see only your last message, so "
    "make that a complete report.",
    zh="你正在为另一个智能体完成一项大任务中的一部分。它只能看到你的最后一条消息，所以请在其中给出完整的报告。",
)


class DeepAgent(LlmAgent):
    """Its `sub_agents` are given tasks and report back; the conversation is never transferred to them.

    The general sub-agent has this agent's instruction, model, tools, settings and callbacks.
    """

    def __init__(
        self,
        name: str,
        description: str = "",
        *,
        instruction: Instruction = "",
        model: Model | None = None,
        tools: Sequence[Tool | Toolset | Callable[..., Any]] = (),
        sub_agents: Sequence[AgentLike] = (),
        general_agent: bool = True,
        output_key: str | None = None,
        output_schema: type[BaseModel] | None = None,
        settings: GenerationSettings | None = None,
        callbacks: Plugin | Sequence[Plugin] = (),
    ) -> None:
        plugins = (Files(), *as_plugins(callbacks))
        workers = _by_name(sub_agents)
        if general_agent and GENERAL not in workers:
            workers[GENERAL] = LlmAgent(
                _general_name(check_name(name)),
                instruction=instruction,
                tools=tools,
                settings=settings,
                callbacks=(Callbacks(before_model=_explain_working_alone), *plugins),
            )
        super().__init__(
            name,
            description,
            instruction=instruction,
            model=model,
            tools=[*tools, write_todos, *([_TaskTool(workers)] if workers else [])],
            output_key=output_key,
            output_schema=output_schema,
            settings=settings,
            callbacks=(Callbacks(before_model=_explain_planning), *plugins),
        )


class Todo(BaseModel):
    content: Annotated[str, Field(min_length=1, max_length=1000)]
    status: Literal["pending", "in_progress", "completed"] = "pending"


@tool(effect="idempotent", description=WRITE_TODOS)
async def write_todos(todos: Annotated[list[Todo], Field(max_length=MAX_TODOS)], ctx: ToolContext) -> str:
    ctx.state[TODOS] = todos
    done = sum(todo.status == "completed" for todo in todos)
    return TODOS_WRITTEN(ctx.language, done=done, count=len(todos))


class _TaskTool(Tool):
    delegates = True

    def __init__(self, workers: dict[str, Agent]) -> None:
        self._workers = workers
        self.agents = tuple(workers.values())
        parameters = object_schema(agent={"type": "string", "enum": [*workers]}, request={"type": "string"})
        super().__init__(name="task", description=TASK, parameters=parameters, effect="read")

    def spec(self, language: str) -> ToolSpec:
        lines = (f"- {n}: {a.description or GENERAL_DESCRIPTION(language)}" for n, a in self._workers.items())
        return ToolSpec(self.name, TASK(language, agents="\n".join(lines)), self.parameters)

    async def run(self, args: dict[str, Any], ctx: ToolContext) -> Any:
        return await ctx.delegate(self._workers[args["agent"]], args["request"])


def _by_name(sub_agents: Sequence[AgentLike]) -> dict[str, Agent]:
    workers: dict[str, Agent] = {}
    for agent in map(as_agent, sub_agents):
        if agent.name in workers:
            raise ConfigError(f"Two agents are named {agent.name!r}. Names must be unique.")
        if not agent.description.strip():
            raise ConfigError(
                f"Agent {agent.name!r} needs a description: a model picks its sub-agents by that."
            )
        workers[agent.name] = agent
    return workers


def _general_name(owner: str) -> str:
    """Named after its owner, since an app may hold several deep agents."""
    stem = owner if len(owner) <= 56 else owner[:48] + digest(owner)[:8]
    return f"{stem}_{GENERAL}"


async def _explain_planning(ctx: Context, request: ModelRequest) -> None:
    add_instruction(request, PLANNING(ctx.language))
    parts = (part for message in request.messages for part in message.parts)
    in_view = any(isinstance(part, FunctionCall) and part.name == write_todos.name for part in parts)
    # Repeated only once a summary has replaced it: an instruction that keeps changing cannot be cached.
    if not in_view and (todos := ctx.state.get(TODOS)):
        add_instruction(request, CURRENT_TODOS(ctx.language, todos=to_json(todos)))


async def _explain_working_alone(ctx: Context, request: ModelRequest) -> None:
    add_instruction(request, WORKING_ALONE(ctx.language))
