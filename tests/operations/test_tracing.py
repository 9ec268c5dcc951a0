import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.api.client import Session
from tests.support.waiting import wait_until


@pytest.fixture
def collector():
    """Its address, and the spans that it has been sent."""
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(s for each in sent.resource_spans for scope in each.scope_spans for s in scope.spans)
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", spans
        server.shutdown()


@pytest.mark.embedded_only
def test_a_turn_is_one_trace_across_a_wait_and_a_restart(make_bank, collector):
    address, spans = collector
    site = make_bank(env={"OTEL_EXPORTER_OTLP_ENDPOINT": address, "OTEL_BSP_SCHEDULE_DELAY": 50})
    session, operator = Session(site.api()), site.api("operator")
    session.run('call pay {"amount": 5, "to": "confidential"}')
    site.restart()

    [approval] = session.approvals(operator)
    operator.post(f"/api/approvals/{approval['id']}", json={"decision": "approve"})

    wait_until(lambda: spans and spans[-1].name == "invoke_agent bank", "the turn's span")
    *inner, turn = spans
    assert [span.name for span in inner] == ["chat test-model", "execute_tool pay", "chat test-model"]
    assert {(span.trace_id, span.parent_span_id) for span in inner} == {(turn.trace_id, turn.span_id)}
    assert turn.start_time_unix_nano < inner[0].start_time_unix_nano
    assert {pair.key: pair.value.int_value for pair in inner[0].attributes}["gen_ai.usage.input_tokens"] > 0
    assert "confidential" not in str(spans)
