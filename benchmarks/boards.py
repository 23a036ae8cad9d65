"""Ways to fill the boards that several benchmarks share, through `Bench.shared`."""

from .harness import notes

FEW, MANY, SINGLES = 100_000, 1_000_000, 30_000


def in_bulk(board, count):
    board.observe_many(notes(count))


def one_at_a_time(board, count):
    for note in notes(count):
        board.observe(**note)


def long_history(board, count):
    """The same few tasks, decisions and so on, and then `count` observations on top of them."""
    board.agenda.subscribe("profiler", team="ops", on=["incident.>"])
    board.lessons.add("Run make deps first", tools=["Bash"], by_person=True)
    for n in range(20):
        seen = board.observe(
            "incident.db", f"Pool {n} is exhausted", about="outage.cause", value=f"pool{n % 3}"
        )
        board.decide(f"incident.fix{n}", "Add an index", because=[seen])
        board.tasks.add(f"Look into pool {n}")
        board.checkpoints.save(f"work{n}", objective="Find the cause")
        board.state.put(f"setting{n}", n)
        board.inbox.send("bench", f"Pool {n} needs a look")
    in_bulk(board, count)
