"""Follow a page as a reader would: `follow.py PAGE`, in an empty folder.

Shell and SQL examples share one bash, which prints to a terminal. Python examples share one
namespace, and take on that shell's folder and variables. Each port that a page names is swapped
for a free one, so nothing reaches a server that the page did not start.
"""

import contextlib
import io
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import tty
from pathlib import Path

from pages import examples
from shown import Ids

PORTS = ("4222", "8000", "9000")
PATIENCE_SECONDS = 60
_DONE = b"\x1e"
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Shell:
    def __init__(self, scratch):
        self.scratch = scratch
        self._screen, terminal = os.openpty()
        tty.setraw(terminal)
        (stacks := scratch / "stacks").touch()
        os.environ["STACKS_FILE"] = str(stacks)
        self._bash = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=terminal,
            stderr=terminal,
            bufsize=0,
        )

    def run(self, code, shown=""):
        """What it prints. A command put in the background is given time to print what is shown."""
        awaited = shown.count("\n") if code.endswith("&\n") else 0
        script, state = self.scratch / "example.sh", self.scratch / "state"
        script.write_text(code, encoding="utf-8")
        line = f"source {script} </dev/null"
        line = f"if {line}; then exit 99; fi" if shown.startswith("Error:") else line
        self._bash.stdin.write(f"{line}\nenv -0 >{state}; printf '\\036'\n".encode())
        printed, deadline = b"", time.monotonic() + PATIENCE_SECONDS
        while _DONE not in printed or printed.count(b"\n") < awaited:
            if select.select([self._screen], [], [], 0.1)[0]:
                printed += os.read(self._screen, 2**16)
            elif (status := self._bash.poll()) is not None:
                raise RuntimeError(f"It ended with status {status}:\n{printed.decode()}")
            elif time.monotonic() > deadline:
                os.killpg(0, signal.SIGURG)  # which all but the stand-ins ignore
                time.sleep(1)
                stacks = (self.scratch / "stacks").read_text()
                raise TimeoutError(f"It has printed only:\n{printed.decode()}\n{stacks}")
        os.environb.clear()
        os.environb.update(each.split(b"=", 1) for each in state.read_bytes().split(b"\0")[:-1])
        os.chdir(os.environ["PWD"])
        return _ESCAPE.sub("", printed.replace(_DONE, b"").decode())


def run(example, code, shell, namespace):
    if example.file:
        Path(example.file).parent.mkdir(parents=True, exist_ok=True)
        Path(example.file).write_text(code, encoding="utf-8")
        return ""
    match example.language:
        case "sh":
            return shell.run(code, example.output or "")
        case "sql":
            (query := shell.scratch / "example.sql").write_text(code, encoding="utf-8")
            return shell.run(f"blackboard sql --file {query}")
        case "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, f"the example at line {example.line}", "exec"), namespace)
            return printed.getvalue()


def free_ports():
    with contextlib.ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        return dict(zip(PORTS, (str(each.getsockname()[1]) for each in listeners), strict=True))


def follow(page, scratch):
    shell, ids, ports = Shell(scratch), Ids(), free_ports()
    namespace, wrong = {"__name__": "__main__"}, []

    def here(text):
        return re.sub(rf"(?<=[:/ ])({'|'.join(PORTS)})\b", lambda port: ports[port[0]], text)

    for example in examples(page):
        if example.excuse or not (example.file or example.language in ("sh", "sql", "python")):
            continue
        place = f"{page}:{example.line}\n{example.code}"
        try:
            printed = run(example, ids.in_command(here(example.code)), shell, namespace)
        except Exception:
            print(*wrong, place, sep="\n", file=sys.stderr)
            raise
        if example.output is not None and not ids.match(here(example.output), printed):
            wrong.append(f"{place}-- printed something else:\n{printed}")
    return wrong


if __name__ == "__main__":
    sys.path.insert(0, "")  # as in a reader's own interpreter
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit("\n".join(follow(Path(sys.argv[1]), Path(scratch))) or 0)
