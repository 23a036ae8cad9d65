"""Lessons: failures, the rules learnt from them, and the drawers that file those rules."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=[
        "drawers.set",
        "failure.captured",
        "lesson.activated",
        "lesson.added",
        "lesson.closed",
        "lesson.edited",
        "lesson.shown",
    ],
    kinds=["drawer_layout", "failure", "lesson", "trace"],
    verbs={"lessons": "verbs.lessons:LessonVerbs", "drawers": "verbs.drawers:DrawerVerbs"},
    commands={"drawers load": "cli:load"},
    tools=["mcp:LESSONS", "mcp:READ"],
    briefing={5: "briefing:standing_rules", 90: "briefing:contents"},
    shared_topics={7: "failure.>", 8: "lesson.>"},
    internal=["verbs.lessons:note_shown"],
    exports=[
        "model.drawers:Drawer",
        "model.failures:Failure",
        "model.failures:FailureTrace",
        "model.lessons:Lesson",
        "verbs.advice:Advice",
    ],
)
