"""OpenTelemetry spans by the GenAI conventions, made from committed steps. They hold no message or argument.

Trace ids are derived from the turn's id, so a turn is one trace however many workers and waits it takes.
"""

from collections.abc import Mapping
from hashlib import blake2b
from itertools import takewhile
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import SpanKind, StatusCode

from agentsite.turns.worker.store import LeasedSessionStore, committed
from runtime.calls import ToolCall
from runtime.events import Event
from runtime.stores.sessions import Step


class _Ids(RandomIdGenerator):
    """A turn's span is created last, so it must get the ids that its child spans already refer to."""

    chosen: trace.SpanContext | None = None

    def generate_trace_id(self) -> int:
        return self.chosen.trace_id if self.chosen else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.chosen.span_id if self.chosen else super().generate_span_id()


_ids = _Ids()
_resource = Resource.create({"service.name": "agentsite"}).merge(OTELResourceDetector().detect())
_provider = TracerProvider(resource=_resource, id_generator=_ids)
_tracer = _provider.get_tracer("agentsite")


def start() -> None:
    _provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    committed.connect(_trace_step)


def _trace_step(store: LeasedSessionStore, step: Step, **kwargs: Any) -> None:
    turn = _Turn(store, step.checkpoint.invocation_id)
    for event in step.events:
        turn.model_call(event)
    for call in step.calls:
        if call.reported:
            turn.tool_call(call)
    if step.events and step.checkpoint.status in ("finished", "failed"):
        turn.end(step)


class _Turn:
    def __init__(self, store: LeasedSessionStore, turn_id: str) -> None:
        self._store, self._id = store, turn_id
        ids = blake2b(f"{store.lease.session_id}/{turn_id}".encode(), digest_size=24).digest()
        self._own = trace.SpanContext(
            int.from_bytes(ids[:16]), int.from_bytes(ids[16:]), False, trace.TraceFlags(1)
        )
        self._inside = trace.set_span_in_context(trace.NonRecordingSpan(self._own))

    def model_call(self, event: Event) -> None:
        if not (call := event.model_call):
            return
        attributes = {
            "agent.name": event.author,
            "request.model": call.model,
            "response.finish_reasons": event.finish_reason and [event.finish_reason],
            "usage.input_tokens": event.usage and event.usage.prompt_tokens,
            "usage.output_tokens": event.usage and event.usage.output_tokens,
        }
        span = self._begin("chat", call.model, call.started_at, attributes, self._inside, SpanKind.CLIENT)
        _end(span, event.timestamp, event.error.kind if event.error else None)

    def tool_call(self, call: ToolCall) -> None:
        if call.started_at and call.finished_at:
            attributes = {"tool.name": call.tool, "tool.call.id": call.id, "tool.type": "function"}
            span = self._begin("execute_tool", call.tool, call.started_at, attributes, self._inside)
            _end(span, call.finished_at, None if call.status == "ok" else call.status)

    def end(self, step: Step) -> None:
        app, last = self._store.key.app_name, step.events[-1]
        earlier = (event for event in reversed(self._store.log.events) if event.invocation_id)
        *_, first = last, *takewhile(lambda event: event.invocation_id == self._id, earlier)
        _ids.chosen = self._own
        span = self._begin("invoke_agent", app, first.timestamp, {"agent.name": app}, Context())
        _ids.chosen = None
        _end(span, last.timestamp, last.error.kind if last.error else None)

    def _begin(
        self,
        operation: str,
        subject: str,
        at: float,
        attributes: Mapping[str, Any],
        parent: Context,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> trace.Span:
        shared = {
            "operation.name": operation,
            "provider.name": "openai",
            "conversation.id": self._store.key[2],
        }
        named = {
            f"gen_ai.{key}": value for key, value in {**shared, **attributes}.items() if value is not None
        }
        named["agentsite.turn.id"] = self._id
        return _tracer.start_span(f"{operation} {subject}", parent, kind, named, start_time=int(at * 1e9))


def _end(span: trace.Span, at: float, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(int(at * 1e9))
