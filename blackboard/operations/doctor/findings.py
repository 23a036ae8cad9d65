"""What the doctor reports: problems, repairs and notes."""

from typing import Literal

from pydantic import ConfigDict, Field

from blackboard.kernel.model.frozen import BuiltOnUse, name_publicly


@name_publicly
class DoctorFinding(BuiltOnUse):
    """One thing that the doctor has to say."""

    model_config = ConfigDict(frozen=True)

    level: Literal["problem", "repaired", "note"] = Field(description="Only a problem needs you")
    check: str = Field(description="What was looked at, such as log, keys or index")
    message: str = Field(description="What was found")
    remedy: str = Field(default="", description="What to do about it")


def problem(check: str, message: str, remedy: str) -> DoctorFinding:
    return DoctorFinding(level="problem", check=check, message=message, remedy=remedy)


def note(check: str, message: str, remedy: str = "") -> DoctorFinding:
    return DoctorFinding(level="note", check=check, message=message, remedy=remedy)


def repaired(check: str, message: str) -> DoctorFinding:
    return DoctorFinding(level="repaired", check=check, message=message)
