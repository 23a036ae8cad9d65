"""What can go wrong. People read the message and its hint; programs branch on the class."""

from typing import Any, ClassVar


class BlackboardError(Exception):
    """The base of every error that the library raises on purpose."""

    code: ClassVar[str] = "error"
    """The class's name in JSON, such as not_found."""
    retryable: ClassVar[bool] = False
    """Whether the same call may succeed later."""
    message: str
    """What went wrong."""
    hint: str
    """What to do about it."""
    _exit_status: ClassVar[int] = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a private error class as its public base class, whose name never changes."""
        kind = next(
            each for each in type(self).__mro__ if not each.__module__.startswith("blackboard.")
        )
        return kind, self.args, vars(self)

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".rstrip()

    def _as_json(self) -> dict[str, Any]:
        """The error as every interface reports it to a program."""
        return {"error": {"code": self.code, "message": self.message, "hint": self.hint}}


class Invalid(BlackboardError):
    """The request is malformed or past a limit. Nothing was written."""

    code = "invalid"
    _exit_status = 2


class NotFound(BlackboardError):
    """There is no such board or record."""

    code = "not_found"
    _exit_status = 3


class Conflict(BlackboardError):
    """The request is at odds with what the board holds now. Nothing was written."""

    code = "conflict"
    _exit_status = 4


class LeaseLost(Conflict):
    """The caller's lease has ended or passed to another holder."""

    code = "lease_lost"


class Denied(BlackboardError):
    """The caller may not do this."""

    code = "denied"
    _exit_status = 5


class Unavailable(BlackboardError):
    """The log cannot be reached or written just now."""

    code = "unavailable"
    _exit_status = 6
    retryable = True


class Corrupt(BlackboardError):
    """Stored data is missing, or is not what was written."""

    code = "corrupt"
    _exit_status = 7


# Pickle and LangGraph store a class's module with users' state, so that name must never change.
for _error in (BlackboardError, *BlackboardError.__subclasses__(), LeaseLost):
    _error.__module__, _error.__home__ = "blackboard", __name__  # type: ignore[attr-defined]
