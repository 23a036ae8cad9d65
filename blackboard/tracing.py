"""OpenTelemetry, at the cost of one look-up when it is off.

Tracing is on when the program has set a tracer provider, or when `OTEL_EXPORTER_OTLP_ENDPOINT` is
set, in which case the library sets providers up itself. Spans carry names and ids, never content.
"""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter
    from opentelemetry.trace import Tracer

_OFF = nullcontext()


def span(
    name: str, attributes: dict[str, Any] | None = None, *, parent: str | None = None
) -> AbstractContextManager[Any]:
    """A span under the current one, or under the `parent` traceparent of another process."""
    if (tracer := _tracer()) is None:
        return _OFF
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    if parent is None and not trace.get_current_span().get_span_context().is_valid:
        parent = os.environ.get("TRACEPARENT")
    context = TraceContextTextMapPropagator().extract({"traceparent": parent}) if parent else None
    return _Span(
        tracer.start_as_current_span(
            name,
            context,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        )
    )


class _Span(AbstractContextManager[Any]):
    """Marks a failure by its class alone, since a message may quote content."""

    def __init__(self, inner: AbstractContextManager[Any]) -> None:
        self._inner = inner

    def __enter__(self) -> Any:
        self._span = self._inner.__enter__()
        return self._span

    def __exit__(self, kind: type[BaseException] | None, *rest: Any) -> None:
        if kind is not None:
            from opentelemetry.trace import StatusCode

            self._span.set_attribute("error.type", kind.__name__)
            self._span.set_status(StatusCode.ERROR)
        self._inner.__exit__(kind, *rest)


def traceparent() -> str | None:
    """The current span, as another process can continue it."""
    if _tracer() is None:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")


def _tracer() -> "Tracer | None":
    export_if_asked()
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_tracer"):
        return None
    return _tracer_of(trace.get_tracer_provider())


@cache
def _tracer_of(provider: Any) -> "Tracer | None":
    from opentelemetry import trace

    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    return trace.get_tracer("blackboard", tracer_provider=provider)


@cache
def export_if_asked() -> None:
    """Send spans over OTLP if the environment names a collector and the program has no provider."""
    if not _collected("TRACES"):
        return
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        provider = TracerProvider(resource=_resource())
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)


def meter() -> "Meter | None":
    """The library's meter, if the program has a meter provider or a collector is named."""
    _export_metrics_if_asked()
    metrics = sys.modules.get("opentelemetry.metrics")
    if metrics is None or not hasattr(metrics, "get_meter_provider"):
        return None
    return _meter_of(metrics.get_meter_provider())


@cache
def _meter_of(provider: Any) -> "Meter | None":
    from opentelemetry import metrics

    if _is_stand_in(provider) or isinstance(provider, metrics.NoOpMeterProvider):
        return None
    return metrics.get_meter("blackboard", meter_provider=provider)


@cache
def _export_metrics_if_asked() -> None:
    if not _collected("METRICS") or os.environ.get("OTEL_METRICS_EXPORTER") == "none":
        return
    from opentelemetry import metrics
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    if _is_stand_in(metrics.get_meter_provider()):
        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
        metrics.set_meter_provider(MeterProvider([reader], resource=_resource()))


def _is_stand_in(provider: object) -> bool:
    """The API does not export the class of the meter provider that stands in until one is set."""
    return type(provider).__name__.endswith("ProxyMeterProvider")


def _collected(signal: str) -> bool:
    return any(os.environ.get(f"OTEL_EXPORTER_OTLP_{kind}ENDPOINT") for kind in ("", f"{signal}_"))


def _resource() -> Any:
    from opentelemetry.sdk.resources import Resource

    return Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "blackboard")})
