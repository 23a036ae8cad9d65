"""OpenTelemetry, at the cost of one look-up when it is off.

Tracing is on when the program has set a tracer provider, or when the `OTEL_` variables ask for an
exporter, in which case the library sets providers up. Spans carry names and ids, never content.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

from . import setting

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter
    from opentelemetry.trace import Tracer

console_to_stderr = False
"""Set by the command line, whose standard output holds its answer."""
_OFF = nullcontext()
_carried_parent = ContextVar[str | None]("traceparent", default=None)


def continuing(parent: str | None) -> AbstractContextManager[None]:
    """Carry another process's trace into commits, even if this one records no spans."""
    return setting(_carried_parent, parent)


def is_on() -> bool:
    return _tracer() is not None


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
    return _marking_failure(
        tracer.start_as_current_span(
            name,
            context,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        )
    )


@contextmanager
def _marking_failure(started: AbstractContextManager[Any]) -> Iterator[Any]:
    """Record only the class of an exception, since its message may quote content."""
    with started as current:
        try:
            yield current
        except BaseException as error:
            if getattr(error, "is_routine", False):
                raise
            from opentelemetry.trace import StatusCode

            current.set_attribute("error.type", type(error).__name__)
            current.set_status(StatusCode.ERROR)
            raise


def traceparent() -> str | None:
    """The current span as a W3C traceparent, from which another process can continue the trace."""
    if _tracer() is None:
        return _carried_parent.get()
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent")


def _tracer() -> "Tracer | None":
    _export_if_asked()
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_tracer"):
        return None
    if getattr(trace, "_TRACER_PROVIDER", True) is None and not _is_provider_named():
        return None  # asking would read the environment, which takes longer than all the rest
    return _tracer_of(trace.get_tracer_provider())


@cache
def _is_provider_named() -> bool:
    return "OTEL_PYTHON_TRACER_PROVIDER" in os.environ


@cache
def _tracer_of(provider: Any) -> "Tracer | None":
    from opentelemetry import trace

    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    return trace.get_tracer("blackboard", tracer_provider=provider)


@cache
def _export_if_asked() -> None:
    if _is_asked_for("traces"):
        from opentelemetry import trace

        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            _set_up("traces")


def flush() -> None:
    """Send the spans that are waiting, before an exit that skips `atexit`."""
    if _tracer() is not None:
        from opentelemetry import trace

        getattr(trace.get_tracer_provider(), "force_flush", lambda: None)()


def meter() -> "Meter | None":
    """The library's meter, if the program has a meter provider or an exporter is asked for."""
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
    if _is_asked_for("metrics"):
        from opentelemetry import metrics

        if _is_stand_in(metrics.get_meter_provider()):
            _set_up("metrics")


def _is_asked_for(signal: str) -> bool:
    if not any(name.startswith("OTEL_") for name in os.environ):
        return False
    from . import exporters

    return bool(exporters.names(signal))


def _set_up(signal: str) -> None:
    from . import exporters

    exporters.set_up(signal, console_to_stderr=console_to_stderr)


def _is_stand_in(provider: object) -> bool:
    """Whether no meter provider is set yet. The API does not export its placeholder's class."""
    return type(provider).__name__.endswith("ProxyMeterProvider")
