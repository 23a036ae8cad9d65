"""One client: it writes, reads, claims and subscribes, and prints its history as lines of JSON.

A call is printed before it is made and again when its outcome is known. Until then it is repeated
under the same idempotency key, by this process or by the one that replaces it.
"""

import json
import os
import random
import sys
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import tenacity  # noqa: F401  an unprivileged user may be unable to load it later

from blackboard import Board, Conflict, Denied, Unavailable
from blackboard.api.writer import Writer

BULK = 100
LEASE_SECONDS = 2
NOBODY = 65534
PRINTING = threading.Lock()


def record(kind, **fields):
    with PRINTING:
        print(json.dumps({"kind": kind, "time": time.monotonic(), **fields}), flush=True)


def perform(board, call):
    key = call["key"]
    match call["verb"]:
        case "observe":
            return {"id": board.observe("work.one", key, idempotency_key=key).id}
        case "bulk":
            items = [{"topic": "work.many", "text": f"{key}/{n}"} for n in range(call["size"])]
            return {"count": board.observe_many(items, idempotency_key=key)}
        case "update":
            made = board.state.update(
                call["name"],
                lambda old: {"key": key, "follows": old["key"]},
                idempotency_key=key,
            )
            return {"version": made.version, "key": made.value["key"]}
        case "read":
            found = board.state.get(call["name"])
            return {"version": found.version, "key": found.value["key"]}
        case "claim":
            claim = board.tasks.claim(call["task"], lease=LEASE_SECONDS, idempotency_key=key)
            return {"token": claim.token}
        case "release":
            board.tasks.release(call["task"], token=call["token"], idempotency_key=key)
            return {}


@contextmanager
def unable_to_write(folder):
    """Root may write anywhere, so it becomes nobody; anyone else loses the permission."""
    if os.getuid() == 0:
        os.seteuid(NOBODY)
        try:
            yield
        finally:
            os.seteuid(0)
        return
    modes = {path: path.stat().st_mode for path in [folder, *folder.glob("log.db*")]}
    try:
        for path, mode in modes.items():
            path.chmod(mode & ~0o222)
        yield
    finally:
        for path, mode in modes.items():
            with suppress(FileNotFoundError):
                path.chmod(mode)


def break_guards():
    """Sabotage: commits name no stream. Those that should wait for one beat, so that they race."""

    def no_guards(writer, proposal, progress):
        if proposal.advances:
            time.sleep(-time.monotonic() % 0.1)
        return []

    Writer._guards = no_guards


class Client:
    def __init__(self, plan):
        self.plan = plan
        self.random = random.Random(plan["life"] + plan["seed"])
        self.keys = (f"{plan['life']}-{number}" for number in count())
        self.seen, self.written = plan["seen"], plan["written"]
        self.passing = (Unavailable, Denied) if plan["embedded"] else Unavailable

    def open(self):
        return Board.open(self.plan["location"], agent=self.plan["name"])

    def orders(self):
        return json.loads(Path(self.plan["orders"]).read_text())

    def insist(self, work):
        while True:
            try:
                return work()
            except self.passing as error:
                record("error", error=f"{type(error).__name__}: {error}")
                time.sleep(0.1)

    def call(self, verb, key=None, **arguments):
        call = {"verb": verb, "key": key or next(self.keys), **arguments}
        record("call", call=call)
        try:
            result = self.insist(lambda: perform(self.board, call))
        except Conflict as error:
            record("refused", call=call, error=str(error))
            return None
        record("ok", call=call, result=result)
        return result

    def round(self, allowance):
        choose = self.random.choice
        key = next(self.keys)
        self.call("observe", key)
        size = BULK if self.written < allowance else 3
        self.call("bulk", size=size)
        self.written += size
        self.call("update", name=choose(self.plan["names"]))
        self.call("read", name=choose(self.plan["names"]))
        task = choose(self.plan["tasks"])
        claim = self.call("claim", task=task)
        if self.random.random() < 0.2:
            self.call("observe", key)
        if claim and self.random.random() < 0.95:  # the rest are left to expire
            self.call("release", task=task, token=claim["token"])
        time.sleep(0.01 if size == BULK else self.plan["rest"])

    def subscribe(self):
        def follow():
            for event in self.board.watch("work.*", after=self.seen):
                record("saw", position=event.position, id=event.id)
                self.seen = event.position

        try:
            self.insist(follow)
        except BaseException as error:
            record("crash", error=f"the subscription ended with {error!r}")
            raise

    def try_read_only(self):
        call = {"verb": "observe", "key": next(self.keys)}
        self.insist(self.open).close()  # loads what opening needs
        record("call", call=call)
        with unable_to_write(Path(self.plan["location"])):
            try:
                with self.open() as board:
                    perform(board, call)
            except self.passing as error:
                record("error", error=f"{type(error).__name__}: {error}")
            else:
                record("crash", error="a write to a read-only folder was acknowledged")
        return call

    def run(self):
        unfinished = [self.plan["pending"], self.plan["read_only"] and self.try_read_only()]
        self.board = self.insist(self.open)
        threading.Thread(target=self.subscribe, daemon=True).start()
        for call in filter(None, unfinished):
            self.call(**call)
        while (orders := self.orders())["phase"] == "work" and os.getppid() == self.plan["parent"]:
            self.round(orders["allowance"])
        record("idle")
        if not sys.stdin.readline():
            return
        last = self.board.observe("work.last", self.plan["name"]).position
        record("marked", position=last)
        end = int(sys.stdin.readline())
        deadline = time.monotonic() + 30
        while self.seen < end and time.monotonic() < deadline:
            time.sleep(0.02)
        found = self.insist(self.board.verify)
        problems = [str(problem) for problem in found.problems]
        record("digest", position=found.position, digest=found.digest, problems=problems)


if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    if plan["broken"]:
        break_guards()
        plan |= {"names": plan["names"][:1], "tasks": plan["tasks"][:1]}
    try:
        Client(plan).run()
    except Exception as error:
        record("crash", error=repr(error))
        raise
    os._exit(0)  # the subscription never ends
