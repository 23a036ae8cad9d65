"""Setting the drawers, and looking into them."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import ConfigDict, Field, StrictBool, ValidationError, create_model

from blackboard.common.errors import Invalid, NotFound
from blackboard.features.lessons import queries
from blackboard.features.lessons.model import drawers
from blackboard.features.lessons.model.drawers import MAX_DRAWERS, Drawer, cues_held_by
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.values import Count, Data, Name, Names, checked_name
from blackboard.kernel.write.pages import Listing, listing
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import Verbs, plain, refusal, verb

from . import advice
from .advice import Advice
from .lessons import check_topics

_LISTS = ("holds", "paths", "tools", "topics", "tasks")
_KEYS = ("about", "always", *_LISTS)


class DrawerVerbs(Verbs):
    """Which lessons load always, and which by path, tool, topic or task."""

    @verb(writes=True)
    def set(self, layout: Data, *, idempotency_key: Name | None = None) -> Sequence[Drawer]:
        """Replace all the drawers. `drawers load` does this from a TOML file.

        Args:
            layout: Each drawer's name, and its settings.

        Example:
            blackboard drawers set '{"database": {"paths": ["migrations"]}}'
        """
        if len(plain(layout)) > MAX_DRAWERS:
            raise Invalid(f"There are more than {MAX_DRAWERS} drawers.", "Merge some of them.")
        checked = _checked(plain(layout))
        wanted = [each.model_dump() for each in checked]
        self._session.write(
            command("drawers.set", drawers.arrange, idempotency_key, drawers=wanted)
        )
        return checked

    @verb
    def open(self, name: Name, *, max_chars: Annotated[int, Field(ge=200)] = 4000) -> Advice:
        """Give the lessons in a drawer, newest first.

        Args:
            max_chars: The most that the text may take; at least 200.

        Example:
            blackboard drawers open database
        """
        view = self._session.view()
        for drawer in drawers.in_force(view):
            if drawer.name == name:
                return advice.within(queries.cued(view, cues_held_by([drawer])), max_chars)
        raise NotFound(f"No drawer is called {quoted(name)}.", "`drawers list` lists them.")

    @verb
    def list(self, *, limit: Count | None = None, cursor: Name | None = None) -> Listing[Drawer]:
        """List the drawers.

        Example:
            blackboard drawers list
        """
        return listing(self._session, drawers.in_force, limit, cursor)


def _checked(layout: dict[str, Any]) -> list[Drawer]:
    fields: dict[str, Any] = {"about": (Name, ""), "always": (StrictBool, False)}
    fields |= dict.fromkeys(_LISTS, (Names, []))
    shape = create_model("Settings", __config__=ConfigDict(extra="forbid"), **fields)
    checked = []
    for name, settings in layout.items():
        where = f"The drawer {quoted(name, 60)}"
        if not isinstance(settings, dict):
            raise Invalid(
                f"{where} is not a table.", "Put each drawer's settings under its [name]."
            )
        for key in settings:
            if key not in _KEYS:
                raise Invalid(
                    f"{where} has no setting {quoted(key, 60)}.",
                    f"Use {' or '.join(get_close_matches(key.lower(), _KEYS, 1) or _KEYS)}.",
                )
        try:
            given = vars(shape(**{key: value for key, value in settings.items() if value != ""}))
            drawer = Drawer(name=checked_name(name), **given | {"holds": given["holds"] or [name]})
        except ValidationError as error:
            fault = refusal(str(error.errors()[0]["loc"][0]), error)
            raise Invalid(f"{where}: {fault.message}", fault.hint) from None
        except ValueError as error:
            raise Invalid(f"{where} needs a name that {error}.", "Rename it.") from None
        check_topics([*drawer.holds, *drawer.topics])
        checked.append(drawer)
    return checked
