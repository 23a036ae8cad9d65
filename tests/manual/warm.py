"""Stand-ins for `blackboard` and `python` that fork a process which has done its imports.

The manual has hundreds of commands, and a new interpreter for each would take minutes. A stand-in
hands its arguments, folder, environment and streams to a fork, which joins its process group and
gets its signals, so that a shell cannot tell the difference.

Run as `warm.py FOLDER`, it writes the stand-ins there and serves until its input closes.
"""

import atexit
import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
import traceback
from importlib import import_module
from pathlib import Path

# The public `socket` and `signal` would double the time that this takes to start.
STAND_IN = """#!{python} -IS
import _signal, _socket, marshal, posix, sys
server = _socket.socket(_socket.AF_UNIX)
server.connect({address!r})
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
server.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
server.sendall(marshal.dumps((sys.argv, posix.getcwd(), posix.environ, posix.getpgrp())))
server.shutdown(_socket.SHUT_WR)
fork = int(server.recv(10))
_signal.signal(_signal.SIGTERM, lambda number, frame: posix.kill(fork, number))
posix._exit(int(server.recv(10) or 1))
"""


def warm_up():
    import click
    from pydantic import BaseModel

    import blackboard
    from blackboard.interfaces.cli.menu import root
    from blackboard.interfaces.http.calls import served
    from blackboard.model.catalog import TYPES

    for module in ("duckdb", "rich.table", "rich.progress", "blackboard.analytics.engine"):
        import_module(module)
    for module in ("cli.dispatch", "cli.people", "http.app", "hooks.events", "hooks.worker"):
        import_module(f"blackboard.interfaces.{module}")
    menu = root()
    menu.get_help(click.Context(menu))
    for _, verb in served().values():
        assert verb.adapter
    for kind in [*(getattr(blackboard, name) for name in blackboard.__all__), *TYPES.values()]:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kind.model_rebuild()
    gc.freeze()


def become(caller):
    """In the fork: take the caller's place, and give the exit status."""
    _, streams, _, _ = socket.recv_fds(caller, 1, 3)
    sys.argv, folder, environment, group = marshal.loads(caller.makefile("rb").read())
    os.setpgid(0, group)
    caller.sendall(b"%10d" % os.getpid())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout, sys.stderr = (
        open(number, mode, 1, "utf-8", closefd=False)  # noqa: SIM115
        for number, mode in enumerate("rww")
    )
    os.chdir(folder)
    os.environb.clear()
    os.environb.update(environment)
    try:
        if Path(sys.argv[0]).name == "python":
            del sys.argv[0]
            sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
            runpy.run_path(sys.argv[0], run_name="__main__")
        else:
            runpy.run_module("blackboard", run_name="__main__")
    except SystemExit as ended:
        if not isinstance(ended.code, str):
            return ended.code or 0
        print(ended.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def serve(folder):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address := str(folder / "socket"))
    listener.listen()
    for name in ("blackboard", "python"):
        (folder / name).write_text(STAND_IN.format(python=sys.executable, address=address))
        (folder / name).chmod(0o755)
    warm_up()
    assert threading.active_count() == 1, "a process with threads is not safe to fork"
    print("ready", flush=True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as caller:
            if os.fork() == 0:
                try:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    status = become(caller)
                    atexit._run_exitfuncs()
                    sys.stdout.flush()
                    caller.sendall(b"%10d" % status)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
