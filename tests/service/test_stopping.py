"""Stopping `blackboard serve` with a signal."""

from support import warm

SIGNALLED_WHILE_LOCKED = """
import faulthandler, signal, socket, sys
import uvicorn
from blackboard import Board
from blackboard.interfaces.cli import serve
from blackboard.interfaces.http.app import Service

board = Board.open(sys.argv[1], agent="tester", create=True)
service, main_loop = Service(board), uvicorn.Server.main_loop

async def signalled(server):
    faulthandler.dump_traceback_later(20, exit=True)
    with board._session.replica.log._waiters._lock:
        signal.raise_signal(signal.SIGTERM)
    print("streams ended:", service.streams._feed.stopped.wait())
    faulthandler.cancel_dump_traceback_later()
    await main_loop(server)

uvicorn.Server.main_loop = signalled
serve._run(service, socket.create_server(("127.0.0.1", 0)))
"""


def test_a_signal_that_interrupts_the_holder_of_the_logs_lock_still_stops_the_server(tmp_path):
    """The event loop takes that lock when a wait ends, and ending the streams takes it too."""
    ended = warm.run("-c", SIGNALLED_WHILE_LOCKED, str(tmp_path / "board"), text=True)
    assert (ended.stdout, ended.stderr) == ("streams ended: True\n", "")
