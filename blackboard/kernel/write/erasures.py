"""Which events an erasure covers, and the clean-up after any commit that erases."""

from blackboard.kernel import installed
from blackboard.kernel.index.purge import purge_log
from blackboard.kernel.index.view import View
from blackboard.kernel.manifest import StockFeature, load

from .session import Session


def reach(view: View, record: str) -> list[str]:
    """The ids of the events whose content goes when this record is erased."""
    own = view.events_about(record)
    ids = list(own)
    for feature in installed.stock():
        for target in feature.erased_with if isinstance(feature, StockFeature) else ():
            ids += [id for event in own for id in load(feature, target)(view, event)]
    return list(dict.fromkeys(ids))


def finish(session: Session) -> None:
    """Delete the copies that the fold does not reach: features' own files, and a server's blobs."""
    for feature in installed.stock():
        for target in feature.after_erasure if isinstance(feature, StockFeature) else ():
            load(feature, target)(session)
    if session.replica.log.remote:
        purge_log(session.replica.log, session.view())
