"""Traces, through the real SDK to a collector on loopback that decodes them."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.site import OWN_FILE, result, until, wait_for

service = pytest.importorskip(
    "opentelemetry.proto.collector.trace.v1.trace_service_pb2", reason="run make test-integration"
)
USAGE = {"model": "big-1", "cost_usd": 0.25, "input_tokens": 1200, "output_tokens": 34}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.server.status == 200:
            self.server.requests.append((self.path, self.headers, body))
        self.send_response(self.server.status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        site.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


def resources(collector):
    decoded = (service.ExportTraceServiceRequest.FromString(body) for _, _, body in collector.requests)
    return [resource for request in decoded for resource in request.resource_spans]


def spans(collector):
    return [span for resource in resources(collector) for scope in resource.scope_spans for span in scope.spans]


def attributes(holder):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}


def whole_trace(collector):
    """Wait for the session's own span, which comes last. Return it and the others by name."""
    until(lambda: any(span.name == "session" for span in spans(collector)))
    by_name = {span.name: span for span in spans(collector)}
    return by_name.pop("session"), by_name


def test_a_session_is_one_trace_across_a_kill_with_a_span_for_each_step_and_none_of_its_text(site, collector):
    site.env |= {"OTEL_EXPORTER_OTLP_HEADERS": "x-key=collector-secret", "OTEL_SERVICE_NAME": "night-shift"}
    built = result({"summary": "A private summary.", "usage": USAGE})
    site.role("build", f'env > "$SITE/seen"\n{wait_for("end")}{OWN_FILE}{built}')
    bead = site.bead("--description", "A private description.", title="A private title")
    station = site.up()
    until(lambda: site.calls("build") and spans(collector))
    station.kill()
    station.wait()
    site.signal("end")
    site.up()

    root, steps = whole_trace(collector)
    assert {span.trace_id for span in spans(collector)} == {root.trace_id}
    assert {span.parent_span_id for span in steps.values()} == {root.span_id} and not root.parent_span_id
    ran = [step["path"] for step in site.round(bead)["steps"]]
    assert {attributes(span)["gridstation.step"] for span in steps.values()} == set(ran)
    assert all(
        root.start_time_unix_nano <= span.end_time_unix_nano <= root.end_time_unix_nano for span in steps.values()
    )
    call = attributes(steps["invoke_agent build"])
    assert (call["gen_ai.response.model"], call["gen_ai.usage.cost"]) == ("big-1", 0.25)
    assert (call["gen_ai.usage.input_tokens"], call["gen_ai.usage.output_tokens"]) == (1200, 34)
    assert attributes(root).items() >= {"gridstation.bead": bead, "gridstation.result": "landed"}.items()
    assert attributes(resources(collector)[0].resource)["service.name"] == "night-shift"
    for path, headers, body in collector.requests:
        assert (path, headers["x-key"]) == ("/v1/traces", "collector-secret") and b"private" not in body
    assert "OTEL_" not in next(site.root.rglob("seen")).read_text()


def test_spans_that_a_collector_refused_are_sent_once_by_the_next_station(site, collector):
    collector.status = 400
    bead = site.bead()
    warned = site.drain().err
    assert site.state(bead) == "landed" and warned.count("does not take traces") == 1
    collector.status = 200
    site.up()
    _, steps = whole_trace(collector)
    ids = [span.span_id for span in spans(collector)]
    assert "workspace" in steps and len(ids) == len(set(ids))


def test_a_collector_that_never_answers_holds_up_neither_a_bead_nor_the_exit(site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        site.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "100000"
        bead = site.bead()
        site.drain()
    assert site.state(bead) == "landed"
