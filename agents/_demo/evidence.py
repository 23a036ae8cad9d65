"""What can be worked out from an outage's files. Nothing here knows how they were made."""

import csv
import re
from collections import Counter
from pathlib import Path
from statistics import correlation, fmean, median
from typing import NamedTuple

_CALM_MINUTES = 10
_GLANCE_MINUTES = 3
_SLOW_FACTOR = 5
_REQUEST = re.compile(r" (?P<took>\d+)ms (?:ok|WARN (?P<component>\w+): (?P<warning>.*))$")


class Finding(NamedTuple):
    suspect: str
    confidence: float
    text: str
    source: str


class Metrics:
    def __init__(self, folder: Path) -> None:
        with (folder / "metrics.csv").open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        self.times = [row.pop("time") for row in rows]
        self.series = {name: [float(row[name]) for row in rows] for name in rows[0]}
        self.latency = self.series.pop("latency_ms")
        self.usual_latency = fmean(self.latency[:_CALM_MINUTES])
        self.onset = next(m for m, took in enumerate(self.latency) if took > 2 * self.usual_latency)


def alarm(folder: Path) -> str:
    metrics = Metrics(folder)
    return (
        f"Checkout has been slow since {metrics.times[metrics.onset]}: "
        f"{metrics.latency[-1]:,.0f} ms, up from {metrics.usual_latency:.0f}."
    )


def first_glance(folder: Path) -> Finding:
    """Blames whatever jumped most as the trouble began. Quick, and easily fooled."""
    metrics = Metrics(folder)
    start = slice(metrics.onset, metrics.onset + _GLANCE_MINUTES)
    jump, name = max(
        (fmean(levels[start]) / fmean(levels[:_CALM_MINUTES]), name)
        for name, levels in metrics.series.items()
    )
    text = f"{name} jumped to {jump:.0f} times its usual level at {metrics.times[metrics.onset]}."
    return Finding(_component(name), round(0.6 * (1 - 1 / jump), 2), text, "first minutes")


def slow_requests(folder: Path) -> Finding:
    """Blames the component that slow requests complain of most."""
    lines = (folder / "requests.log").read_text(encoding="utf-8").splitlines()
    requests = [found for line in lines if (found := _REQUEST.search(line))]
    threshold = _SLOW_FACTOR * median(int(each["took"]) for each in requests)
    slow = [each for each in requests if int(each["took"]) > threshold]
    complaints = Counter(
        (each["component"], re.sub(r"\d+", "#", each["warning"]))
        for each in slow
        if each["component"]
    )
    [((component, warning), count)] = complaints.most_common(1)
    text = f'{count:,} of {len(slow):,} slow requests log "{component}: {warning}".'
    return Finding(component, round(count / len(slow), 2), text, "request log")


def whole_hour(folder: Path) -> Finding:
    """Blames the metric that rises and falls with latency throughout."""
    metrics = Metrics(folder)
    fits = [(correlation(levels, metrics.latency), name) for name, levels in metrics.series.items()]
    (best, name), (second, _) = sorted(fits, reverse=True)[:2]
    text = f"{name} tracks latency all hour (r={best:.2f}, next {second:.2f})."
    return Finding(_component(name), round(min(best, 0.95), 2), text, "whole hour")


def _component(metric: str) -> str:
    return metric.partition(".")[0]
