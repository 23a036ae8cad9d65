"""Run benchmarks and print a Markdown table. Each is a module here with `run(bench)`."""

import argparse
import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path

from blackboard.log.server import LocalServer

from .harness import Bench

LOGS = ["embedded", "jetstream"]
NAMES = sorted(p.stem for p in Path(__file__).parent.glob("[!_]*.py") if p.stem != "harness")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--log", choices=LOGS, help="only this log")
    parser.add_argument("--scale", type=float, default=1, help="multiply sizes, as in 0.1")
    parser.add_argument("--data", type=Path, help="a folder of data sets, for those that need one")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.platform()}\n")
    print("| Log | Work | Measured | Target | Met |\n| --- | --- | --- | --- | --- |")
    for name in options.names or NAMES:
        module = import_module(f"{__package__}.{name}")
        for log in getattr(module, "LOGS", LOGS):
            if options.log in (None, log):
                report(module, log, options)


def report(module, log, options):
    with tempfile.TemporaryDirectory() as folder, LocalServer(Path(folder) / "nats") as server:
        os.environ["BLACKBOARD_HOME"] = f"{folder}/home"
        os.environ["BLACKBOARD_COMPACT_EVENTS"] = "0"
        for result in module.run(Bench(log, Path(folder), server.url, options.scale, options.data)):
            met = {True: "yes", False: "**no**", None: ""}[result.met]
            print(f"| {' | '.join([log, *result[:3], met])} |", flush=True)


if __name__ == "__main__":
    main()
