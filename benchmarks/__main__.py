"""Run benchmarks and print a Markdown table. Each is a module here with `run(bench)`."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from blackboard.log.server import LocalServer

from . import machine
from .harness import Bench, Result, report, show

LOGS = ["embedded", "jetstream"]
# The order matters to those that share a board: `disk` weighs one before `new_host` erases from
# it, and `memory` leaves compacted the two that `latency` queries.
NAMES = [
    *("stores", "graphs", "writers", "disk", "new_host", "memory", "latency", "analytics"),
    *("startup", "tasks", "control", "service", "recall_quality", "recall_speed", "curation"),
    "hooks",
    "mirror",
    "console",
    "growth",
    "runtime",
    "waiting_calls",
    "waits",
    "thin",
    "trimming",
    "cluster",
]
QUICK = ["stores", "graphs", "startup", "tasks", "hooks", "runtime"]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--log", choices=LOGS, help="only this log")
    parser.add_argument("--quick", action="store_true", help="the main targets, in a few minutes")
    parser.add_argument("--scale", type=float, default=1, help="multiply sizes, as in 0.1")
    parser.add_argument("--data", type=Path, help="a folder of data sets, for those that need one")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    runs = [
        (name, log)
        for name in NAMES
        if name in (options.names or (QUICK if options.quick else NAMES))
        for log in getattr(import_module(f"{__package__}.{name}"), "LOGS", LOGS)
        if options.log in (None, log)
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalServer(Path(folder, "nats"), settings=machine.MONITORED) as server,
    ):
        os.environ.update(BLACKBOARD_HOME=f"{folder}/home", BLACKBOARD_COMPACT_EVENTS="0")
        print(machine.described(server.store), end="\n\n")
        print(
            "| Log | Work | Measured | Target | Met |\n| --- | --- | --- | --- | --- |", flush=True
        )
        settings = server.url, options.scale, options.data, options.quick
        ended_well = [apart(name, Bench(log, Path(folder, log), *settings)) for name, log in runs]
    sys.exit(not all(ended_well))


def apart(name, bench):
    """Each has a process to itself, so that neither its crash nor its heap costs the others."""
    start = time.monotonic()
    process = multiprocessing.get_context("spawn").Process(target=report, args=(name, bench))
    process.start()
    process.join()
    if process.exitcode:
        show(bench.log, Result(name, f"**crashed**, with status {process.exitcode}"))
    print(f"{name}, {bench.log}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    return not process.exitcode


if __name__ == "__main__":
    main()
