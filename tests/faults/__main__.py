"""The full fault run: half the faults on the embedded log, and the rest shared among clusters."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from faults import checker, quota_checks, runs
from faults.clients import WRITES
from faults.evidence import Evidence
from faults.nemesis import ClusterNemesis, EmbeddedNemesis

RESUME_SECONDS = 15


def play(folder, binary, count, events, seed, only):
    """Make one run, and give its report and whether it passed."""
    folder.mkdir()
    os.environ["BLACKBOARD_HOME"] = str(folder / "observer")
    kinds = (ClusterNemesis if binary else EmbeddedNemesis).FAULTS
    kinds = [kind for kind in kinds if only in kind]
    faults, began = runs.schedule(kinds, count, seed), time.monotonic()
    options = {"seed": seed, "events": events, "jobs": 5, "rest": 0.15}
    try:
        if binary:
            runs.on_cluster(folder, faults, binary=binary, **options)
        else:
            runs.on_embedded(folder, faults, **options)
    except Exception:
        return [f"DID NOT FINISH: {traceback.format_exc()}"], False
    lines, passed = report(Evidence(folder))
    return [*lines, f"took {time.monotonic() - began:.0f} s"], passed


def report(run):
    writes = {e["call"]["key"]: e["call"].get("size", 1) for e in run.acknowledged(*WRITES)}
    kinds = Counter(fault["fault"] for fault in run.faults)
    found = checker.violations(run)
    lost = sum(not event["details"].get("error") for event in run.typed("activation.failed"))
    met = quota_checks.limits_met(run)
    lines = [
        f"{len(run.faults)} faults: {', '.join(f'{n} {kind}' for kind, n in kinds.items())}",
        f"{sum(writes.values()):,} events acknowledged, in {len(writes):,} commits",
        f"{len(run.acknowledged('update')):,} updates, {len(run.acknowledged('claim')):,} claims, "
        f"{len(run.acknowledged('read')):,} reads "
        f"({len(checker.stale_in_failover(run))} stale during a failover)",
        f"{len(run.typed('activation.finished')):,} jobs done in "
        f"{len(run.typed('activation.started')):,} activations, of which {lost:,} were lost; "
        f"{len(list(run.entries('running'))):,} runs of steps",
        f"permits that met a limit: {', '.join(f'{n} {limit}' for limit, n in met.items())}",
        f"{len(list(run.entries('error'))):,} errors reached a client, which tried again",
    ]
    for kind in ("kill_leader", "restart_all"):
        if times := [f"{f['resumed']:.1f}" for f in run.faults if f["fault"] == kind]:
            lines.append(f"seconds until every client wrote again after {kind}: {' '.join(times)}")
    slow = [f for f in run.faults if f["fault"] == "kill_leader" and f["resumed"] > RESUME_SECONDS]
    if slow:
        lines.append(f"MISSED the target of {RESUME_SECONDS} s {len(slow)} times")
    return [*lines, f"{len(found)} violations", *found[:20]], not (found or slow)


def main():
    parser = argparse.ArgumentParser(prog="faults", description=__doc__)
    parser.add_argument("servers", nargs="*", help="a nats-server for each cluster")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="only faults with this in their names")
    given = parser.parse_args()
    if not all(given.only in " ".join(each.FAULTS) for each in (ClusterNemesis, EmbeddedNemesis)):
        parser.error("both logs must have a fault with that in its name")
    if given.faults < 1 or not all(map(shutil.which, given.servers)):
        parser.error("give at least one fault, and servers that are programs")
    each = given.faults // (2 * len(given.servers) or 1)
    parts = {"embedded": (None, given.faults - each * len(given.servers))}
    for number, server in enumerate(given.servers, 1):
        version = subprocess.check_output([server, "--version"], text=True).split()[-1]
        parts[f"cluster{number}-{version}"] = shutil.which(server), each
    root = Path(tempfile.mkdtemp(prefix="blackboard-faults-"))
    print(f"Seed {given.seed}. Histories are in {root}, which is kept on failure.", flush=True)
    # The embedded index is rebuilt again and again, so its board is the smallest.
    weights = {name: 2 if binary else 1 for name, (binary, _) in parts.items()}
    unit, passed = 1000 * given.faults / sum(weights.values()), True
    with ProcessPoolExecutor(len(parts)) as pool:
        started = {
            name: pool.submit(
                play, root / name, *part, unit * weights[name], given.seed, given.only
            )
            for name, part in parts.items()
        }
        for name, outcome in started.items():
            lines, ok = outcome.result()
            print(f"\n{name}", *lines, sep="\n  ", flush=True)
            passed &= ok
    if passed:
        shutil.rmtree(root)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
