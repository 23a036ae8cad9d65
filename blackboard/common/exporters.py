"""The OpenTelemetry providers that the standard `OTEL_` variables ask for.

The SDK reads most of the variables itself. Only the choice of exporters is made here, because the
SDK's code for that is private, and sets up traces, metrics and logs all at once.
"""

import os
import sys
from typing import Any

_OTLP = {"http/protobuf": "proto_http", "grpc": "proto_grpc", "http/json": "json_http"}
"""Each protocol's suffix, as in the exporter otlp_proto_http and its package's name."""


def names(signal: str) -> list[str]:
    """The exporters that the variables ask for. `signal` is "traces" or "metrics"."""
    if _variable("OTEL_SDK_DISABLED").lower() == "true":
        return []
    listed = _variable(f"OTEL_{signal}_EXPORTER") or ("otlp" if _otlp(signal, "ENDPOINT") else "")
    each = dict.fromkeys(name.strip().lower() for name in listed.split(","))
    return [name for name in each if name not in ("", "none")]


def set_up(signal: str, *, console_to_stderr: bool) -> None:
    """Set the signal's global provider. A bad setting is logged, since it must not stop a write."""
    import logging

    warn = logging.getLogger("blackboard.telemetry").warning
    exporters = []
    for name in names(signal):
        try:
            exporters.append(_exporter(signal, name, console_to_stderr))
        except Exception as error:
            warn("OpenTelemetry %s are not sent to %r: %s", signal, name, error)
    if exporters:
        try:
            (_set_tracer_provider if signal == "traces" else _set_meter_provider)(exporters)
        except Exception as error:
            warn("OpenTelemetry %s are off: %s. Correct the OTEL_ variables.", signal, error)


def _exporter(signal: str, name: str, console_to_stderr: bool) -> Any:
    from importlib.metadata import entry_points

    installed = entry_points(group=f"opentelemetry_{signal}_exporter")
    if name == "otlp":
        protocol = _otlp(signal, "PROTOCOL").lower() or "http/protobuf"
        if protocol not in _OTLP:
            raise LookupError(
                f"there is no protocol {protocol!r}."
                f" Set OTEL_EXPORTER_OTLP_PROTOCOL to one of: {', '.join(_OTLP)}."
            )
        if (name := f"otlp_{_OTLP[protocol]}") not in installed.names:
            raise LookupError(
                f"the protocol {protocol} needs another package. Install"
                f" opentelemetry-exporter-{name.replace('_', '-')}, or choose http/protobuf."
            )
    if name not in installed.names:
        raise LookupError(
            f"no such exporter is installed. Install it, or set OTEL_{signal.upper()}_EXPORTER to"
            f" one of: {', '.join(sorted({'none', 'otlp', *installed.names}))}."
        )
    make = installed[name].load()
    return make(out=sys.stderr) if name == "console" and console_to_stderr else make()


def _set_tracer_provider(exporters: list[Any]) -> None:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=_resource())
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)


def _set_meter_provider(exporters: list[Any]) -> None:
    from opentelemetry import metrics
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    readers = [  # an exporter that is scraped, such as Prometheus's, is already a reader
        each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each)
        for each in exporters
    ]
    metrics.set_meter_provider(MeterProvider(readers, resource=_resource()))


def _resource() -> Any:
    from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource

    named = OTELResourceDetector().detect().attributes.get(SERVICE_NAME)
    return Resource.create({SERVICE_NAME: named or "blackboard"})


def _otlp(signal: str, setting: str) -> str:
    own, shared = f"OTEL_EXPORTER_OTLP_{signal}_{setting}", f"OTEL_EXPORTER_OTLP_{setting}"
    return _variable(own) or _variable(shared)


def _variable(name: str) -> str:
    return os.environ.get(name.upper(), "").strip()
