"""What a NATS server's refusals mean, and what to do about each.

The numbers are JetStream's own, from `server/errors.json` in nats-server. Its statuses do not tell
a refusal from a passing fault: a full store and a lost leader are both 503.
"""

import ssl

import nats.errors

from blackboard.common.errors import BlackboardError, Denied, Invalid, Unavailable
from blackboard.log import checks

from .wire import TOO_MANY_CONSUMERS, Doubt, NoStream, Refusal, Transient, Wire

_ACCOUNT_FULL, _SERVER_FULL = 10002, 10023
NO_STORAGE = 10047
NO_ROOM = (_ACCOUNT_FULL, _SERVER_FULL, NO_STORAGE)
"""The refusals of a new stream that a smaller one might escape."""
ENLARGE = "Open it with a larger ?max_bytes= in its URL, as a user who may update streams."

_FREE_SOME = "Free some storage, or raise the limit."
_RESERVE_LESS = "Free some storage, raise the limit, or reserve less with ?max_bytes= in the URL."
_STORE_FAILED = 10077
_LASTING: dict[int, tuple[type[BlackboardError], str, str]] = {
    _ACCOUNT_FULL: (Unavailable, "the account's storage is full", _FREE_SOME),
    10027: (
        Unavailable,
        "the account has all the streams it may",
        "A board takes two, or four or five once trimmed.",
    ),
    10028: (Unavailable, "there is too little memory", "Raise the limit."),
    NO_STORAGE: (Unavailable, "there is too little storage", _RESERVE_LESS),
    10054: (Invalid, "a message is too large", "Raise the stream's max_msg_size."),
    10074: (Invalid, "the server is in no cluster", "Ask for one replica, or use a cluster."),
    10109: (Denied, "the stream is sealed", "`copy` the board to go on writing."),
    10113: (Invalid, "the account demands a size", "Add ?max_bytes= to the URL."),
    10120: (Invalid, "the account allows no such stream", "Ask for another number of replicas."),
    10122: (Invalid, "the size is over the account's limit", "Lower the URL's max_bytes."),
}
_OFTEN_BRIEF: dict[int, tuple[type[BlackboardError], str, str]] = {
    _SERVER_FULL: (
        Unavailable,
        "the server's storage is full",
        f"{_FREE_SOME} It is max_file_store.",
    ),
    TOO_MANY_CONSUMERS: (
        Unavailable,
        "no more consumers are allowed",
        "Try again, or raise max_consumers.",
    ),
    10039: (Unavailable, "JetStream is not enabled for this account", "Ask the operator for it."),
    10076: (Unavailable, "JetStream is not enabled", "Enable it; the server's log may say more."),
}


def judge(location: str, refusal: Refusal) -> Transient | BlackboardError:
    number, said = refusal.number, str(refusal)
    if isinstance(refusal, NoStream):
        return Doubt(checks.replaced(location))
    if known := _LASTING.get(number) or _OFTEN_BRIEF.get(number):
        kind, meaning, hint = known
        error = kind(f"JetStream at {location} refused, because {meaning} ({said}).", hint)
        # A full node of a cluster says so to one write, and then gives up the lead.
        lasting = number in _LASTING or not refusal.subject.startswith("$JS.")
        return error if lasting else Doubt(error)
    if number == _STORE_FAILED and said.startswith("maximum"):
        hint = ENLARGE if "bytes" in said else "Lift the limit with `nats stream edit`."
        return Unavailable(f"The board at {location} is full ({said}).", hint)
    if number == _STORE_FAILED and "no space" in said:
        return Unavailable(f"The disk that holds {location} is full ({said}).", "Make room on it.")
    if refusal.status >= 500 or refusal.status in (408, 429):
        return Transient(said)
    hint = "Check the stream's settings and the account's limits."
    return Doubt(Invalid(f"JetStream at {location} refused: {said}.", hint))


def no_jetstream(location: str, wire: Wire) -> Unavailable:
    """Why nothing answers the JetStream API. A server does not say whether it is a leaf node."""
    if wire.domain and wire.linked:
        return Unavailable(
            f"No JetStream answers for the domain {wire.domain} at {location}.",
            "Check the domain's name, and that the leaf node's link to it is up.",
        )
    if wire.linked:
        return Unavailable(
            f"JetStream is not enabled at {location}, and no other server's answers through it.",
            "If it is a leaf node, give its hub's JetStream a domain, add ?domain=NAME to the URL, "
            "and check the link. A server that stands alone needs JetStream turned on.",
        )
    return Unavailable(
        f"JetStream is not enabled for this user at {location}.",
        "Ask the server's operator to enable it for the account.",
    )


def dismissal(location: str, said: str) -> Unavailable:
    return Unavailable(
        f"The NATS server at {location} refused the connection: {said}.",
        "Use less of what it names, or have the server's or the account's limit raised.",
    )


def of_connecting(location: str, error: Exception, wire: Wire) -> Exception:
    said = cause(error).strip("'")
    if "authorization violation" in said.lower():
        return Doubt(
            Denied(
                f"The NATS server at {location} refused the credentials.",
                "Check the user and password, token, or credentials file.",
            )
        )
    if said.lower().startswith("maximum"):
        return Doubt(dismissal(location, said))
    if isinstance(error, ssl.SSLCertVerificationError):
        return Doubt(
            Denied(
                f"The certificate of {location} is not trusted: {error.verify_message}.",
                "Name its authority's file in the URL's tlsca option, or in NATS_CA.",
            )
        )
    if wire.client.greeting.get("tls_verify") and not isinstance(error, TimeoutError):
        return Doubt(
            Denied(
                f"The NATS server at {location} asks for a client certificate, and closed the "
                f"connection: {said}.",
                "Give one that it trusts in tlscert and tlskey, or in NATS_CERT and NATS_KEY.",
            )
        )
    if isinstance(error, OSError | nats.errors.Error):
        return Transient(said)
    return Invalid(
        f"Cannot connect to {location} with these settings: {said}.",
        "Check the credentials and nats_options.",
    )


def cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    if isinstance(error, nats.errors.NoRespondersError):
        return "the server is up, but JetStream does not answer"
    return str(error).removeprefix("nats: ") or type(error).__name__
