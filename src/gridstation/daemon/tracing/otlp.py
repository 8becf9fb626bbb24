"""Sends spans through the OpenTelemetry SDK, which reads the OTEL_* variables. No other module imports it."""

import logging

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from gridstation.base.version import __version__
from gridstation.daemon.tracing.spans import Span


class Collector:
    def __init__(self) -> None:
        # It would log every retry, and a malformed header with its secret. The caller says what matters, once.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self._exporter = OTLPSpanExporter()
        ours = Resource.create({"service.name": "gridstation", "service.version": __version__})
        self._resource = ours.merge(OTELResourceDetector().detect())

    def send(self, spans: list[Span]) -> bool:
        """Return whether the collector took them."""
        return bool(self._exporter.export(list(map(self._readable, spans))) == SpanExportResult.SUCCESS)

    def _readable(self, span: Span) -> ReadableSpan:
        def context(span_id: int) -> trace.SpanContext:
            return trace.SpanContext(span.trace_id, span_id, False, trace.TraceFlags(trace.TraceFlags.SAMPLED))

        return ReadableSpan(
            span.name,
            context(span.span_id),
            context(span.parent_id) if span.parent_id else None,
            self._resource,
            span.attributes,
            status=trace.Status(trace.StatusCode.ERROR if span.failed else trace.StatusCode.UNSET),
            start_time=int(span.started_at * 1e9),
            end_time=int(span.ended_at * 1e9),
            instrumentation_scope=InstrumentationScope("gridstation", __version__),
        )
