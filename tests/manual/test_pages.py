"""The manual hangs together, and its reference is the code's."""

import re
import runpy
from functools import cache

from manual.pages import PAGES, ROOT

DOCS = ROOT / "docs"


@cache
def outside_examples(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


@cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)", outside_examples(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", outside_examples(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_links_lead_to_a_file_and_a_heading():
    broken = [
        f"{name}: {target.name}#{anchor}"
        for name, page in PAGES.items()
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_leads_to_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {target for target, _ in links(index)} == {index}


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]()
    written = {page.name: page.read_text("utf-8") for page in (DOCS / "reference").iterdir()}
    stale = [name for name in pages | written if pages.get(name) != written.get(name)]
    assert stale == [], "Run `make docs`."
