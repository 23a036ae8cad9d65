"""What the pydantic models share: a frozen base, a lasting module name, and internal fields."""

import sys
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from blackboard.common.forks import mutex

C = TypeVar("C", bound=type)
_building = mutex()

_RELEASED = {
    "analytics.results": "ColumnInfo QueryResult Snapshot TableInfo",
    "api.access": "Identity",
    "api.advice": "Advice",
    "api.auditing": "SetAside",
    "api.doctoring": "Diagnosis",
    "api.entities": "Entity Mention Neighbourhood Relation",
    "api.explaining": "AgendaItem Explanation",
    "api.lineage": "Provenance ProvenanceLink",
    "api.mirroring": "MirrorSync",
    "api.moving": "Copy",
    "api.orchestrating": "Assignment",
    "api.pages": "Listing",
    "api.recall": "Hit Hits",
    "api.status": "Status",
    "api.verifying": "Verification",
    "api.webhooks": "NewWebhook",
    "control.worker": "Outcome",
    "index.differences": "Difference",
    "index.examining": "DoctorFinding",
    "model.access": "AccessSettings Grant Key",
    "model.activations": "Activation",
    "model.agenda": "Candidate",
    "model.approvals": "Approval",
    "model.beliefs": "Belief Dispute",
    "model.breakers": "Breaker",
    "model.briefing": "Briefing",
    "model.checkpoints": "Checkpoint CheckpointDiff",
    "model.claims": "TaskStep",
    "model.curation": "MemoryAction",
    "model.decisions": "Decision",
    "model.drawers": "Drawer",
    "model.erasure": "Erasure",
    "model.failures": "Failure FailureTrace",
    "model.focus": "Focus",
    "model.graphs": "GraphCheckpoint GraphItem GraphThread",
    "model.inbox": "Membership Message",
    "model.lessons": "Lesson",
    "model.lifecycle": "Importance MemoryBudget MemoryChange MemoryPolicy",
    "model.observations": "Observation",
    "model.parking": "Parked",
    "model.provenance": "Receipt Retraction",
    "model.records": "Event Record",
    "model.results": "Result",
    "model.runs": "Run RunReport",
    "model.state": "StateValue",
    "model.subscriptions": "Subscription",
    "model.tasks": "Task TaskLink TaskNote",
    "model.topics": "TopicSchema",
    "model.trust": "Trust TrustSetting",
    "model.turns": "Rewind Turn",
    "model.webhooks": "Webhook",
}
"""The module of each record that the first release exported. Nothing is ever added here."""
_STORED_UNDER = {
    name: f"blackboard.{module}" for module, names in _RELEASED.items() for name in names.split()
}


def stored_module(name: str) -> str:
    """The module that an exported record is stored under, wherever its code moves.

    LangGraph's `allowed_msgpack_modules` compares it as text, so a record cannot have two.
    """
    return _STORED_UNDER.get(name, "blackboard")


def name_publicly(model: C) -> C:
    """Give an exported class its lasting module name. `__home__` keeps the real one.

    Pickle and LangGraph store a class's module with users' state, so that name must never change.
    """
    home = package = model.__module__
    while package.startswith("blackboard."):
        package = package.rpartition(".")[0]
        exports = getattr(vars(sys.modules[package]).get("feature"), "exports", ())
        if f"{home.removeprefix(f'{package}.')}:{model.__name__}" in exports:
            model.__module__ = stored_module(model.__name__)
            model.__home__ = home  # type: ignore[attr-defined]
    return model


def add_missing_defaults(model: BaseModel) -> None:
    """Fill in the fields that were added after an earlier release pickled this model."""
    for name, field in type(model).model_fields.items():
        if name not in vars(model) and not field.is_required():
            vars(model)[name] = field.get_default(call_default_factory=True)


class BuiltOnUse(BaseModel):
    """A model whose validator is built on first use, so that commands start quickly."""

    model_config = ConfigDict(defer_build=True)

    if not TYPE_CHECKING:

        @classmethod
        def model_rebuild(cls, *, _parent_namespace_depth=2, **options):
            # Before pydantic 2.14, two threads that build one model at once can leave a third
            # with its parent's validator, which drops fields and raises nothing.
            depth = _parent_namespace_depth and _parent_namespace_depth + 1  # for this call
            with _building:
                return super().model_rebuild(_parent_namespace_depth=depth, **options)


class Frozen(BuiltOnUse):
    """The base of what verbs take and give, other than records."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        name_publicly(cls)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        add_missing_defaults(self)


def internal(default: Any, description: str) -> Any:
    """A field that only rules read. It is in no JSON, table or reference, so it may change."""
    given = {"default_factory": type(default)} if default in ([], {}) else {"default": default}
    return Field(**given, description=description, exclude=True, repr=False)
