"""Reservations: the files that a run means to edit."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=["reservation.added", "reservation.released", "reservation.renewed"],
    kinds=["reservation", "reservation_holder"],
    verbs={"reservations": "verbs.reservations:ReservationVerbs"},
    tools=["mcp:TASKS"],
    briefing={35: "briefing:reserved"},
    followers={"run": "model.reservations:follow_run", "task": "model.reservations:follow_task"},
    finished=["queries:ended"],
    exports=["model.reservations:Reservation"],
)
