"""The code that every feature depends on. Its only concepts are access and erasure."""

from .manifest import Feature

feature = Feature(
    __name__,
    events=[
        "access.admitted",
        "access.granted",
        "access.joined",
        "access.revoked",
        "access.set",
        "board.created",
        "board.forked",
        "board.trimmed",
        "board.vacated",
        "erasure.recorded",
        "reader.required",
    ],
    kinds=["erasure", "grant", "key", "settings"],
    exports=[
        "model.access:AccessSettings",
        "model.access:Grant",
        "model.access:Key",
        "model.briefing:Briefing",
        "model.erasure:Erasure",
        "model.records:Event",
        "model.records:Record",
        "write.pages:Listing",
        "write.pages:Page",
    ],
)
