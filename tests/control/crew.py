"""Teams for tests to run in other processes: `python crew.py TEAM [--until-idle]`."""

import os
import signal
import sys
import time

from blackboard import Board, Team

LEASE = float(os.environ.get("CREW_LEASE", "20"))

counting = Team("counting", lease=LEASE)
bulk = Team("bulk", lease=LEASE)
fragile = Team("fragile", lease=LEASE)
patient = Team("patient", lease=LEASE)


@bulk.agent(on="bugs.>", batch=40)
@counting.agent(on="bugs.>", max_attempts=100)
def counter(wake):
    for event in wake.events:
        wake.publish("counted", {"id": event.id})


@fragile.agent(on="jobs", batch=10, max_attempts=2)
def mortal(wake):
    for event in wake.events:
        if event.text == "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
        wake.observe("done", event.text)


@patient.agent(on="jobs")
def waiter(wake):
    wake.board.observe("begun", wake.events[0].text)
    next(wake.board.watch("go", after=0))
    time.sleep(0.2)
    wake.observe("done", "by the child")


def echoing(name, hears, says):
    team = Team(name)

    @team.agent(on=hears, name=name, max_events=60)
    def echo(wake):
        for _ in range(3):
            wake.observe(says, "again")

    return team


ping, pong = echoing("ping", "to.ping", "to.pong"), echoing("pong", "to.pong", "to.ping")

if __name__ == "__main__":
    with Board.open() as board:
        outcome = globals()[sys.argv[1]].run(board, until_idle="--until-idle" in sys.argv)
        print(outcome.model_dump_json())
