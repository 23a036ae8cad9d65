"""A process that has done its imports, and forks in place of a new interpreter. See `warm.py`.

Run as `forkserver.py FOLDER`, it writes three programs there and serves until its input closes.
Each hands its arguments, folder, environment and streams to a fork, which joins its process group.
`blackboard` and `python` stand in for their namesakes: they wait for the fork and pass on its
signals, so that a shell cannot tell the difference. `launch FD ...` takes Python's arguments too,
but leaves the fork an orphan, writes its process id to the descriptor FD and ends.
"""

import atexit
import faulthandler
import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

# The public `socket` and `signal` would double the time that these take to start.
CALL = """#!{python} -IS
import _signal, _socket, marshal, posix, sys
server = _socket.socket(_socket.AF_UNIX)
server.connect({address!r})
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
server.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
server.sendall(marshal.dumps((sys.argv, posix.getcwd(), posix.environ, posix.getpgrp())))
server.shutdown(_socket.SHUT_WR)
fork = int(server.recv(10))
"""
WAIT = """_signal.signal(_signal.SIGTERM, lambda number, frame: posix.kill(fork, number))
posix._exit(int(server.recv(10) or 1))
"""
LEAVE = """posix.write(int(sys.argv[1]), b"%d" % fork)
posix._exit(0)
"""
PROGRAMS = {"blackboard": WAIT, "python": WAIT, "launch": LEAVE}
LIBRARIES = ("duckdb", "nats", "rich.table", "rich.progress", "uvicorn")
OURS = (
    "analytics.engine",
    "analytics.folds",
    "log.jetstream.log",
    "log.sqlite",
    "interfaces.cli.dispatch",
    "interfaces.cli.layout",
    "interfaces.http.app",
    "interfaces.hooks.handlers",
    "interfaces.hooks.worker",
)


def warm_up():
    import click
    from pydantic import BaseModel

    import blackboard
    from blackboard.analytics.registry import Registry
    from blackboard.interfaces.cli.menu import root
    from blackboard.interfaces.http.calls import served
    from blackboard.kernel.catalog import TYPES

    for module in (*LIBRARIES, *(f"blackboard.{name}" for name in OURS)):
        import_module(module)
    Registry()
    menu = root()
    menu.get_help(click.Context(menu))
    for _, verb in served().values():
        assert verb.adapter
    for kind in [*(getattr(blackboard, name) for name in blackboard.__all__), *TYPES.values()]:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kind.model_rebuild()


def serve(folder):
    """Returns in each fork, with its caller."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address := str(folder / "socket"))
    listener.listen()
    for name, rest in PROGRAMS.items():
        (folder / name).write_text(CALL.format(python=sys.executable, address=address) + rest)
        (folder / name).chmod(0o755)
    gc.disable()
    warm_up()
    gc.freeze()
    gc.enable()
    assert threading.active_count() == 1, "a process with threads is not safe to fork"
    print("ready", flush=True)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        caller = listener.accept()[0]
        if os.fork() == 0:
            listener.close()
            return caller
        caller.close()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def become(caller):
    """Take the caller's place, and give its command line."""
    _, streams, _, _ = socket.recv_fds(caller, 1, 3)
    with caller.makefile("rb") as request:
        (program, *words), folder, environment, group = marshal.loads(request.read())
    try:
        os.setpgid(0, group)
    except PermissionError:  # the caller began a session of its own
        os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__ = [
        open(number, mode, 1 if number == 2 else -1, "utf-8", closefd=False)  # noqa: SIM115
        for number, mode in enumerate("rww")
    ]
    os.chdir(folder)
    os.environb.clear()
    os.environb.update(environment)
    return Path(program).name, words


def orphan():
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        time.sleep(0.001)


def interpret(words):
    """Do as `python` does with these arguments."""
    match words:
        case ["-c", code, *rest]:
            sys.argv, sys.path[0] = ["-c", *rest], ""
            program = sys.modules["__main__"] = ModuleType("__main__")
            exec(compile(code, "<string>", "exec"), vars(program))
        case ["-m", module, *rest]:
            sys.argv, sys.path[0] = [module, *rest], str(Path.cwd())
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [file, *_]:
            sys.argv, sys.path[0] = words, str(Path(file).resolve().parent)
            runpy.run_path(file, run_name="__main__")


def status_of(words):
    try:
        interpret(words)
    except SystemExit as ended:
        if not isinstance(ended.code, str):
            return ended.code or 0
        print(ended.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def main():
    caller = serve(Path(sys.argv[1]))
    program, words = become(caller)
    if program == "launch":
        orphan()
    caller.sendall(b"%10d" % os.getpid())
    if program == "launch":
        caller.close()
        interpret(words[1:])
        return
    if stacks := os.environ.get("STACKS_FILE"):  # for a test that finds a program stuck
        faulthandler.register(signal.SIGURG, os.open(stacks, os.O_WRONLY | os.O_APPEND))
    try:
        sys.stdout.reconfigure(line_buffering=True)
        status = status_of(words if program == "python" else ["-m", program, *words])
        atexit._run_exitfuncs()
        sys.stdout.flush()
        caller.sendall(b"%10d" % status)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
