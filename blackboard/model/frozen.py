"""The base of what verbs take and give, other than records."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Building every validator on import would slow each command's start.
    model_config = ConfigDict(frozen=True, defer_build=True)
