"""Makes up an outage, and leaves behind only what a real one would: metrics, a log and a runbook.

One component fails slowly and stays broken. Another has a loud, harmless spike at the same moment.
Nothing in the files says which is which.
"""

import csv
import json
from pathlib import Path
from random import Random
from typing import NamedTuple

_MINUTES = 60
_REQUESTS_PER_MINUTE = 80
_SPIKE_MINUTES = 4


class Component(NamedTuple):
    name: str
    metric: str
    normal: float
    warning: str
    remedy: str


_COMPONENTS = [
    Component("disk", "wait_ms", 4, "fsync stalled for {}ms", "Move to a faster volume"),
    Component("database", "scans", 30, "full scan of {} rows", "Restore the dropped index"),
    Component("cache", "misses", 90, "evicted {} hot keys", "Give the cache more memory"),
    Component("payments", "retries", 6, "gateway silent for {}ms", "Switch payment gateway"),
    Component("queue", "backlog", 40, "waited behind {} jobs", "Add queue consumers"),
    Component("dns", "lookup_ms", 3, "lookup timed out at {}ms", "Fail over the resolver"),
    Component("runtime", "pause_ms", 12, "collector paused {}ms", "Roll back the leaking release"),
]


class Incident(NamedTuple):
    cause: str
    """The answer, which is for the audience and never for the agents."""
    requests: int
    metrics: int


def generate(seed: int, folder: Path) -> Incident:
    random = Random(seed)
    cause = _COMPONENTS[seed % len(_COMPONENTS)]
    decoy = random.choice([each for each in _COMPONENTS if each != cause])
    onset = random.randrange(18, 32)
    rows, lines = [], []
    for minute in range(_MINUTES):
        since = minute - onset
        harm = 0.0 if since < 0 else min(1, 0.35 + since / 12) * random.uniform(0.75, 1)
        spike = random.uniform(1.5, 2) if 0 <= since < _SPIKE_MINUTES else 0.0
        strain = {each: {cause: harm, decoy: spike}.get(each, 0.0) for each in _COMPONENTS}
        requests = [_request(random, harm, strain) for _ in range(_REQUESTS_PER_MINUTE)]
        for number, (took, note) in enumerate(requests):
            second = number * 60 // _REQUESTS_PER_MINUTE
            lines.append(f"14:{minute:02}:{second:02} POST /checkout {took}ms {note}\n")
        row: dict[str, object] = {
            "time": f"14:{minute:02}",
            "latency_ms": sum(took for took, _ in requests) // len(requests),
        }
        for each, load in strain.items():
            level = each.normal * (1 + 6 * load) * random.gauss(1, 0.08)
            row[f"{each.name}.{each.metric}"] = round(level, 1)
        rows.append(row)
    with (folder / "metrics.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    (folder / "requests.log").write_text("".join(lines), encoding="utf-8")
    runbook = {each.name: each.remedy for each in _COMPONENTS}
    (folder / "runbook.json").write_text(json.dumps(runbook), encoding="utf-8")
    return Incident(cause.name, len(lines), len(_COMPONENTS) + 1)


def _request(random: Random, harm: float, strain: dict[Component, float]) -> tuple[int, str]:
    """How long it took, and what it logged. Healthy components grumble now and then too."""
    slow = random.random() < harm * 0.7
    took = random.randint(900, 2600) if slow else random.randint(60, 180)
    if random.random() > (0.9 if slow else 0.08):
        return took, "ok"
    [blamed] = random.choices(list(strain), [0.02 + load for load in strain.values()])
    return took, f"WARN {blamed.name}: {blamed.warning.format(random.randint(200, 9000))}"
