"""Deliveries to a real receiver on loopback."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import pytest
import standardwebhooks
from support import warm

from blackboard import Board, Conflict, Denied
from blackboard.control.webhooks import delivery, request
from blackboard.control.webhooks.delivery import deliver_pending, delivering
from blackboard.features.agenda.model import failure_and_rate_breakers, retries
from blackboard.features.agenda.verbs import webhook_targets

pytestmark = pytest.mark.local
embedded = pytest.mark.parametrize("location", ["embedded"], indirect=True)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, dict(self.headers), body))
        text = json.loads(body)["data"]["text"]
        status = self.server.answers.get(text, 204)
        self.send_response(status)
        for name, value in self.server.extra.items():
            self.send_header(name, value)
        with suppress(OSError):
            while text == "trickle":
                self.send_header("more", "soon")
                self.flush_headers()
                time.sleep(0.02)
            self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(HTTPServer):
    """Its port refuses connections until `up`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}/hook"
        self.requests, self.answers, self.extra = [], {}, {}
        self.thread = threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True)

    def up(self):
        self.server_activate()
        self.thread.start()

    @property
    def texts(self):
        return [json.loads(body)["data"]["text"] for *_, body in self.requests]


@pytest.fixture
def down():
    with Receiver() as receiver:
        yield receiver
        if receiver.thread.is_alive():
            receiver.shutdown()


@pytest.fixture
def receiver(down):
    down.up()
    return down


@pytest.fixture
def owner(board, location, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACK_OFF_SECONDS", 0.001)
    monkeypatch.setattr(delivery, "LOOK_SECONDS", 0.02)
    with Board.open(location, agent="owner") as owner:
        yield owner


def add(owner, url, *texts):
    hook = owner.webhooks.add(url, on="news", allow_private=True)
    for text in texts:
        owner.observe("news", text)
    return hook


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_receiver_that_was_down_gets_every_event_signed_and_in_order(owner, down, monkeypatch):
    monkeypatch.setattr(failure_and_rate_breakers, "FIRST_OPEN_SECONDS", 0.001)
    owner.observe("news", "before")
    texts = [f"é {n}" for n in range(8)]
    with delivering(owner):
        hook = add(owner, down.url, *texts)
        owner.observe("other", "not for it")
        until(lambda: len(owner.events(types="activation.failed")) > 6)
    assert owner.breakers.list(all=True)[0].kind == "failure"
    down.up()
    with delivering(owner), delivering(owner):
        until(lambda: len(down.requests) >= len(texts))
    verifier = standardwebhooks.Webhook(hook.secret)
    got = [verifier.verify(body, headers) for _, headers, body in down.requests]
    assert [each["data"]["text"] for each in got] == texts
    assert [each["id"] for each in got] == [sent["webhook-id"] for _, sent, _ in down.requests]
    assert owner.agenda.parked() == []


def test_a_refused_event_is_parked_and_can_be_redelivered(owner, receiver):
    hook = add(owner, receiver.url, "bad", "good")
    receiver.answers["bad"] = 422
    deliver_pending(owner)
    assert receiver.texts == ["bad"] * 5 + ["good"]
    assert "answered 422" in owner.agenda.parked(hook.subscription)[0].traceback
    receiver.answers.clear()
    owner.webhooks.redeliver(hook)
    deliver_pending(owner)
    assert receiver.texts[6:] == ["bad"]
    assert owner.agenda.parked() == []


@embedded
@pytest.mark.parametrize("status", [307, 401, 500])
def test_other_answers_hold_the_queue_and_use_up_no_attempt(owner, receiver, status):
    hook = add(owner, receiver.url, "a", "b")
    receiver.answers["a"], receiver.extra["location"] = status, "/elsewhere"
    deliver_pending(owner)
    assert [item.hold for item in owner.agenda.list()] == ["failure_breaker"]
    receiver.answers["a"] = 400
    owner.webhooks.redeliver(hook)
    deliver_pending(owner)
    assert receiver.texts == ["a"] * (3 + 5) + ["b"]
    assert {path for path, *_ in receiver.requests} == {"/hook"}


def test_gone_disables_it_and_loses_nothing(owner, receiver):
    hook = add(owner, receiver.url, "a", "b")
    receiver.answers["a"] = 410
    deliver_pending(owner)
    assert [each.status for each in owner.webhooks.list()] == ["disabled"]
    assert deliver_pending(owner) == []
    receiver.answers.clear()
    assert owner.webhooks.redeliver(hook).status == "active"
    deliver_pending(owner)
    assert receiver.texts == ["a", "a", "b"]


@embedded
def test_retry_after_is_honoured(owner, receiver):
    add(owner, receiver.url, "a")
    receiver.answers["a"], receiver.extra["retry-after"] = 429, "600"
    with delivering(owner):
        until(lambda: owner.events(types="activation.failed"))
    assert [e.details["back_off"] for e in owner.events(types="activation.failed")] == [600]
    assert [item.hold for item in owner.agenda.list()] == ["back_off"]


def test_a_trickling_answer_is_cut_off(receiver, monkeypatch):
    monkeypatch.setattr(request, "TIMEOUT_SECONDS", 0.2)
    target = webhook_targets.Target(url=receiver.url, secret="whsec_AAAA", allow_private=True)
    with pytest.raises(OSError):  # a timeout or a reset
        request.post(target, "id", b'{"data": {"text": "trickle"}}')


@embedded
def test_an_address_that_turns_private_is_refused_at_delivery(owner, monkeypatch):
    answer = ["11.0.0.1"]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(2, 1, 6, "", (answer[0], 80))])
    monkeypatch.setattr(socket.socket, "connect", lambda *_: answer.append("connected"))
    owner.webhooks.add("http://hook.invalid/")
    owner.observe("news", "a")
    answer[0] = "10.0.0.1"
    with pytest.raises(Denied, match="private"):
        owner.webhooks.add("http://hook.invalid/")
    assert deliver_pending(owner)[0].failed == 3
    assert answer == ["10.0.0.1"]


def test_a_removed_webhook_gets_no_more(owner, receiver):
    with delivering(owner):
        hook = add(owner, receiver.url, "a")
        until(lambda: receiver.requests)
        assert owner.webhooks.remove(hook).status == "removed"
        owner.observe("news", "b")
        name = f"blackboard-{hook.subscription}"
        until(lambda: name not in [each.name for each in threading.enumerate()])
    assert receiver.texts == ["a"]
    assert owner.webhooks.list() == []
    assert not webhook_targets.file_of(owner._session, hook.id).exists()


@embedded
def test_only_the_owner_changes_webhooks_and_no_orchestrator_takes_a_turn(board, owner, down):
    hook = add(owner, down.url, "a")
    with pytest.raises(Denied, match="owner"):
        add(board, down.url)
    for change in (board.webhooks.remove, board.webhooks.redeliver):
        with pytest.raises(Denied, match="owner"):
            change(hook)
    file = webhook_targets.file_of(owner._session, hook.id)
    assert list(file.parent.glob("webhook-*.json")) == [file]
    assert board.agenda.next() is None


@embedded
def test_adding_again_with_one_key_adds_once(owner, down):
    options = {"allow_private": True, "idempotency_key": "k"}
    assert owner.webhooks.add(down.url, **options) == owner.webhooks.add(down.url, **options)
    with pytest.raises(Conflict):
        owner.webhooks.add(f"{down.url}/other", **options)
    assert len(owner.webhooks.list()) == 1


@embedded
def test_secrets_reach_the_receiver_and_not_the_log(owner, down, tmp_path, caplog):
    hook = add(owner, down.url.replace("//", "//me:hush@") + "/hush?key=hush", "a")
    deliver_pending(owner)
    down.answers["a"] = 400
    down.up()
    owner.webhooks.redeliver(hook)
    deliver_pending(owner)
    path, headers, _ = down.requests[0]
    assert (path, headers["authorization"]) == ("/hook/hush?key=hush", "Basic bWU6aHVzaA==")
    owner.export(tmp_path / "export")
    table = owner.sql("SELECT * FROM webhooks")
    kept = f"{(tmp_path / 'export').read_text()}{caplog.text}{table.fetchall()}"
    assert "answered 400" in kept
    assert "hush" not in kept
    assert hook.secret.removeprefix("whsec_") not in kept
    assert webhook_targets.file_of(owner._session, hook.id).stat().st_mode & 0o777 == 0o600


def test_the_commands_deliver_on_a_closed_board(tmp_path, receiver):
    def run(*words):
        line = ["-m", "blackboard", "webhooks", *words, "--board", str(tmp_path)]
        return warm.run(*line, text=True).stdout

    with Board.open(tmp_path, agent="owner", create=True, closed=True) as owner:
        shown = run("add", receiver.url, "--on", "news", "--allow-private", "--agent", "owner")
        owner.observe("news", "a")
    run("deliver", "--until-idle")
    ((_, headers, body),) = receiver.requests
    (secret,) = [word for word in shown.split() if word.startswith("whsec_")]
    assert standardwebhooks.Webhook(secret).verify(body, headers)["subject"] == "news"


@contextmanager
def serving(location, *words):
    line = ["-m", "blackboard", *words, "--json", "--board", location]
    with warm.Python(*line, stdout=subprocess.PIPE) as process:
        try:
            probe = urljoin(json.loads(process.stdout.readline())["url"], "/healthz")
            build_opener(ProxyHandler({})).open(probe, timeout=20).close()
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


@embedded
def test_serve_delivers_and_the_console_does_not(owner, location, receiver):
    hook = add(owner, receiver.url, "waiting")
    head = owner.head()
    with serving(location, "ui", "--read-only", "--no-browser"):
        time.sleep(0.3)
    assert (receiver.texts, owner.head()) == ([], head)
    with serving(location, "serve", "--port", "0"):
        owner.observe("news", "live")
        until(lambda: len(receiver.requests) >= 2)
    assert receiver.texts == ["waiting", "live"]
    for _, headers, body in receiver.requests:
        standardwebhooks.Webhook(hook.secret).verify(body, headers)
