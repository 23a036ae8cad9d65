"""A run: clients work while faults are injected, and the evidence is left in a folder."""

import json
import random
import shutil
import time
from contextlib import ExitStack, closing
from itertools import cycle, islice

from faults import agents
from faults.clients import Client, wait, writing
from faults.nemesis import BOARD, ClusterNemesis, EmbeddedNemesis
from faults.proxy import Proxy
from support.cluster import Cluster

from blackboard import Board
from blackboard.log import locate

NAMES = ["left", "right"]


def on_cluster(folder, faults, *, binary=None, **options):
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(folder / "nats", binary=binary))
        proxies = [stack.enter_context(closing(Proxy(port))) for port in cluster.ports]
        ports = [proxy.port for proxy in proxies]
        turns = [cluster.url(BOARD, ports=ports[n:] + ports[:n]) for n in range(3)]

        def nemesis(clients, chance):
            return ClusterNemesis(clients, chance, folder, cluster, proxies)

        run(folder, cluster.create(BOARD), faults, nemesis, locations=turns, **options)


def on_embedded(folder, faults, **options):
    def nemesis(clients, chance):
        return EmbeddedNemesis(clients, chance, folder)

    run(folder, str(folder / "board"), faults, nemesis, **options)


def schedule(kinds, count, seed):
    """Every kind in its share, in a seeded order."""
    return random.Random(seed).sample(list(islice(cycle(kinds), count)), count)


def run(
    folder,
    location,
    faults,
    nemesis,
    *,
    seed,
    events,
    jobs=0,
    count=4,
    locations=(),
    broken=False,
    rest=0,
):
    """`count` clients, on up to three hosts, write at least `events` events in bulk.

    Before each fault, each posts `jobs` jobs for the agents. With none, no agent runs.
    """
    embedded, chance = "://" not in location, random.Random(seed)

    def order(phase, share):
        allowance = share * events / count
        (folder / "next").write_text(json.dumps({"phase": phase, "allowance": allowance}))
        (folder / "next").replace(folder / "orders.json")
        return allowance

    plan = {"seed": str(seed), "orders": str(folder / "orders.json"), "embedded": embedded}
    plan |= {"names": NAMES, "tasks": _prepare(location), "broken": broken, "rest": rest}
    plan |= {"jobs": jobs, "terms": agents.FIRST_TERMS}
    clients = [
        Client(folder, f"client{n}", folder / f"host{n % 3}", plan | {"location": place})
        for n, place in zip(range(count), cycle(locations or [location]))
    ]
    with ExitStack() as stack, (folder / "faults.jsonl").open("w", buffering=1) as journal:
        order("work", 0)
        for client in clients:
            client.start()
            stack.callback(client.kill)
        writing(clients, 0)
        injector = nemesis and nemesis(clients, chance)
        for number, fault in enumerate(faults, 1):
            order("work", number / len(faults))
            time.sleep(chance.uniform(0.05, 0.3))
            entry = {"fault": fault, "failover": fault in injector.FAILOVERS}
            entry |= {"began": time.monotonic(), "resumed": getattr(injector, fault)()}
            print(json.dumps(entry | {"ended": time.monotonic()}), file=journal)
        due = order("work", 1)

        def owed():
            return sum(max(0, due - client.written) for client in clients)

        wait(clients, "the last events", lambda: not owed(), owed)
        order("stop", 1)
        _finish(clients)
    shutil.rmtree((folder / "board" if embedded else locate.home()) / "derived")
    _list_events(location, folder / "events.jsonl")


def _prepare(location):
    with Board.open(location, agent="founder", create=True) as board:
        board.quotas.define(**agents.QUOTA)
        for name in NAMES:
            board.state.put(name, {"key": "first", "follows": None})
        return [board.tasks.add(f"Task {number}").id for number in range(3)]


def _finish(clients):
    """All stop, add a last event, and say where they stand once they have seen everyone's."""

    def all_say(kind, *progress, **patience):
        what = f"every client's {kind}"
        wait(clients, what, lambda: all(kind in c.latest for c in clients), *progress, **patience)

    all_say("idle")
    for client in clients:
        client.tell("mark")
    all_say("marked", lambda: [client.latest.get("undone") for client in clients])
    for client in clients:
        client.tell(max(other.latest["marked"]["position"] for other in clients))
    # Each client replays the whole history to verify it, and all of them do so at once.
    all_say("digest", lambda: sum("digest" in c.latest for c in clients), seconds=300)


def _list_events(location, file):
    """As told by a host that took no part. What was trimmed comes from cold storage."""
    fields = {"id", "position", "agent", "type", "topic", "text", "data", "details"}
    with Board.open(location, agent="founder") as board, file.open("w") as output:
        for event in board.events(types=">"):
            line = event.model_dump(mode="json", include=fields)
            if event.type == "step.recorded":  # a list leaves out what may be large
                line["details"]["result"] = board.get(event.id).result
            print(json.dumps(line | {"time": event.recorded_at.timestamp()}), file=output)
