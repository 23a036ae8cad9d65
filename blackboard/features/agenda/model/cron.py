"""Cron schedules. The writer works out each next time and stores it, so that all readers agree."""

from datetime import UTC, datetime

from blackboard.common.errors import Invalid

_FORM = 'Give minute, hour, day, month and weekday, as in "30 2 * * MON-FRI".'


def next_time(cron: str, tz: str | None, after: datetime) -> datetime:
    """The first time after `after` that a schedule names.

    As in Debian's cron, a fixed time that the clocks skip or repeat still comes exactly once.
    """
    from zoneinfo import ZoneInfo

    from cronsim import CronSim, CronSimError

    try:
        zone = ZoneInfo(tz or "UTC")
    except (KeyError, ValueError, OSError):
        raise Invalid(
            f"There is no time zone {tz!r}.", "Use a name such as Europe/Paris."
        ) from None
    if len(cron.split()) != 5:
        raise Invalid(f"`cron` needs five fields, and {cron!r} has {len(cron.split())}.", _FORM)
    try:
        times = (each.astimezone(UTC) for each in CronSim(cron, after.astimezone(zone)))
        return next(each for each in times if each > after)
    except CronSimError as error:
        raise Invalid(f"`cron` cannot be {cron!r}: {str(error).lower()}.", _FORM) from None
    except StopIteration:
        raise Invalid(f"The time {cron!r} never comes.", _FORM) from None
