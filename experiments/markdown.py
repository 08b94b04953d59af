"""The tables that the reports write into the manual."""

import re
from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in [headings, ["---"] * len(headings), *lines])


def has_section(page: str, name: str) -> bool:
    return f"<!-- begin {name} -->" in page


def with_section(page: str, name: str, content: str) -> str:
    """Replaces what lies between `<!-- begin NAME -->` and `<!-- end NAME -->`, or else adds a section at the end."""
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    block = f"{begin}\n{content}\n\n{end}"
    page, count = re.subn(f"{re.escape(begin)}.*?{re.escape(end)}", lambda _: block, page, flags=re.DOTALL)
    return page if count else f"{page}\n## {name}\n\n{block}\n"
