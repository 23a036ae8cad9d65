"""What the step of a model call or a tool call stores, and how that is read back."""

import json
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_ai.exceptions import ModelRetry, ToolFailed
from pydantic_ai.messages import ModelResponse, ToolReturn, ToolReturnContent
from pydantic_core import to_jsonable_python

REFUSALS = (ModelRetry, ToolFailed, ValidationError)
"""What a tool may raise that the model is told of. They are answers, and are stored as such."""


class _Stored(BaseModel):
    """A step's result. Only one of the fields is set."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    response: ModelResponse | None = None
    value: ToolReturnContent = None
    tool_return: ToolReturn[Any] | None = None
    retry: str | None = None
    failed: str | None = None


def encoded(answer: object) -> Any:
    """JSON for a model's response, or a tool's result or refusal. Raises if it has no JSON form."""
    field, value = _filed(answer)
    text = _Stored.model_construct(**{field: value}).model_dump_json(
        include={field}, by_alias=field != "response", warnings=False
    )
    return text if "\\u0000" in text else json.loads(text)  # a board takes a NUL only escaped


def decoded(stored: Any) -> Any:
    """A tool's own types come back as JSON, which is all that the model saw of them."""
    found = _Stored.model_validate_json(stored if isinstance(stored, str) else json.dumps(stored))
    if found.retry is not None:
        return ModelRetry(found.retry)
    if found.failed is not None:
        return ToolFailed(found.failed)
    return found.response or found.tool_return or found.value


def _filed(answer: object) -> tuple[str, Any]:
    match answer:
        case ModelResponse():
            return "response", answer
        case ToolReturn():
            metadata = to_jsonable_python(answer.metadata, bytes_mode="base64", fallback=repr)
            return "tool_return", replace(answer, metadata=metadata)
        case ToolFailed():
            return "failed", answer.message
        case ModelRetry() | ValidationError():
            return "retry", str(answer)
    return "value", answer
