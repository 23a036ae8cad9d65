"""Durable shared memory and coordination for AI agents.

Names load on first use, so that a quick command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from blackboard.analytics.results import ColumnInfo as ColumnInfo
    from blackboard.analytics.results import QueryResult as QueryResult
    from blackboard.analytics.results import Snapshot as Snapshot
    from blackboard.analytics.results import TableInfo as TableInfo
    from blackboard.api.access import Identity as Identity
    from blackboard.api.advice import Advice as Advice
    from blackboard.api.auditing import SetAside as SetAside
    from blackboard.api.board import Board as Board
    from blackboard.api.claims import Claim as Claim
    from blackboard.api.diffs import Diff as Diff
    from blackboard.api.diffs import Difference as Difference
    from blackboard.api.doctoring import Diagnosis as Diagnosis
    from blackboard.api.doctoring import DoctorFinding as DoctorFinding
    from blackboard.api.doctoring import doctor as doctor
    from blackboard.api.entities import Entity as Entity
    from blackboard.api.entities import Mention as Mention
    from blackboard.api.entities import Neighbourhood as Neighbourhood
    from blackboard.api.entities import Relation as Relation
    from blackboard.api.explaining import AgendaItem as AgendaItem
    from blackboard.api.explaining import Explanation as Explanation
    from blackboard.api.lineage import Provenance as Provenance
    from blackboard.api.lineage import ProvenanceLink as ProvenanceLink
    from blackboard.api.mirroring import MirrorSync as MirrorSync
    from blackboard.api.moving import Copy as Copy
    from blackboard.api.orchestrating import Assignment as Assignment
    from blackboard.api.pages import Listing as Listing
    from blackboard.api.pages import Page as Page
    from blackboard.api.recall import Hit as Hit
    from blackboard.api.recall import Hits as Hits
    from blackboard.api.runs import ActiveRun as ActiveRun
    from blackboard.api.status import Status as Status
    from blackboard.api.verifying import Verification as Verification
    from blackboard.api.watching import Watch as Watch
    from blackboard.api.webhooks import NewWebhook as NewWebhook
    from blackboard.control.team import Team as Team
    from blackboard.control.wake import Wake as Wake
    from blackboard.control.worker import Outcome as Outcome
    from blackboard.index.embedders import Embedder as Embedder
    from blackboard.model.access import AccessSettings as AccessSettings
    from blackboard.model.access import Grant as Grant
    from blackboard.model.access import Key as Key
    from blackboard.model.activations import Activation as Activation
    from blackboard.model.agenda import Candidate as Candidate
    from blackboard.model.agenda import Policy as Policy
    from blackboard.model.approvals import Approval as Approval
    from blackboard.model.beliefs import Belief as Belief
    from blackboard.model.beliefs import Dispute as Dispute
    from blackboard.model.breakers import Breaker as Breaker
    from blackboard.model.briefing import Briefing as Briefing
    from blackboard.model.checkpoints import Checkpoint as Checkpoint
    from blackboard.model.checkpoints import CheckpointDiff as CheckpointDiff
    from blackboard.model.claims import TaskStep as TaskStep
    from blackboard.model.curation import MemoryAction as MemoryAction
    from blackboard.model.decisions import Decision as Decision
    from blackboard.model.drawers import Drawer as Drawer
    from blackboard.model.erasure import Erasure as Erasure
    from blackboard.model.errors import BlackboardError as BlackboardError
    from blackboard.model.errors import Conflict as Conflict
    from blackboard.model.errors import Corrupt as Corrupt
    from blackboard.model.errors import Denied as Denied
    from blackboard.model.errors import Invalid as Invalid
    from blackboard.model.errors import LeaseLost as LeaseLost
    from blackboard.model.errors import NotFound as NotFound
    from blackboard.model.errors import Unavailable as Unavailable
    from blackboard.model.failures import Failure as Failure
    from blackboard.model.failures import FailureTrace as FailureTrace
    from blackboard.model.focus import Focus as Focus
    from blackboard.model.graphs import GraphCheckpoint as GraphCheckpoint
    from blackboard.model.graphs import GraphItem as GraphItem
    from blackboard.model.graphs import GraphThread as GraphThread
    from blackboard.model.inbox import Membership as Membership
    from blackboard.model.inbox import Message as Message
    from blackboard.model.lessons import Lesson as Lesson
    from blackboard.model.lifecycle import Importance as Importance
    from blackboard.model.lifecycle import MemoryBudget as MemoryBudget
    from blackboard.model.lifecycle import MemoryChange as MemoryChange
    from blackboard.model.lifecycle import MemoryPolicy as MemoryPolicy
    from blackboard.model.observations import Observation as Observation
    from blackboard.model.parking import Parked as Parked
    from blackboard.model.provenance import Receipt as Receipt
    from blackboard.model.provenance import Retraction as Retraction
    from blackboard.model.records import Event as Event
    from blackboard.model.records import Record as Record
    from blackboard.model.results import Result as Result
    from blackboard.model.runs import Run as Run
    from blackboard.model.runs import RunReport as RunReport
    from blackboard.model.state import StateValue as StateValue
    from blackboard.model.subscriptions import Subscription as Subscription
    from blackboard.model.tasks import Task as Task
    from blackboard.model.tasks import TaskLink as TaskLink
    from blackboard.model.tasks import TaskNote as TaskNote
    from blackboard.model.topics import TopicSchema as TopicSchema
    from blackboard.model.trust import Trust as Trust
    from blackboard.model.trust import TrustSetting as TrustSetting
    from blackboard.model.turns import Rewind as Rewind
    from blackboard.model.turns import Turn as Turn
    from blackboard.model.webhooks import Webhook as Webhook

_EXPORTS = {
    "analytics.results": "ColumnInfo QueryResult Snapshot TableInfo",
    "api.access": "Identity",
    "api.advice": "Advice",
    "api.auditing": "SetAside",
    "api.board": "Board",
    "api.claims": "Claim",
    "api.diffs": "Diff Difference",
    "api.doctoring": "Diagnosis DoctorFinding doctor",
    "api.entities": "Entity Mention Neighbourhood Relation",
    "api.explaining": "AgendaItem Explanation",
    "api.lineage": "Provenance ProvenanceLink",
    "api.mirroring": "MirrorSync",
    "api.moving": "Copy",
    "api.orchestrating": "Assignment",
    "api.pages": "Listing Page",
    "api.recall": "Hit Hits",
    "api.runs": "ActiveRun",
    "api.status": "Status",
    "api.verifying": "Verification",
    "api.watching": "Watch",
    "api.webhooks": "NewWebhook",
    "control.team": "Team",
    "control.wake": "Wake",
    "control.worker": "Outcome",
    "index.embedders": "Embedder",
    "model.access": "AccessSettings Grant Key",
    "model.activations": "Activation",
    "model.agenda": "Candidate Policy",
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
    "model.errors": (
        "BlackboardError Conflict Corrupt Denied Invalid LeaseLost NotFound Unavailable"
    ),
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
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
