"""An erasure reaches a server that nobody is calling."""

from contextlib import suppress

from support.console import serving

from .test_reading import trim
from .test_served import eventually


def test_it_drops_erased_history_unasked(
    board, owner, cold, new_host, tmp_path, caplog, few_tables
):
    def holds():
        with suppress(FileNotFoundError):
            files = filter(lambda each: each.is_file(), (tmp_path / "hosts").rglob("*"))
            return any(b"hunter2" in each.read_bytes() for each in files)
        return True

    secret = board.publish("report", {"text": "hunter2"})
    board.observe("a", "Later")
    trim(owner, cold)
    with serving(server := new_host()):
        assert server.get(secret.id).data == {"text": "hunter2"} and holds()
        owner.erase(secret.id, reason="A password")
        eventually(lambda: not holds())
    assert "index of the whole board" in caplog.text
    assert ("Other hosts" in caplog.text) == (board.status().log == "jetstream")
