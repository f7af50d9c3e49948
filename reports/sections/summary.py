"""The answer, with which a report opens."""

from collections.abc import Iterator

from ..answer import answer
from ..blocks import Block, alert, bullets, heading, text
from ..results import Results


def summary(results: Results) -> Iterator[Block]:
    found = answer(results)
    yield from map(text, found.verdicts)
    if found.effects:
        yield heading(f"Main effects in “{found.subject}”, for the median participant")
        yield bullets(found.effects)
    if found.subject:
        yield heading(f"What “{found.subject}” fails to reproduce")
        yield (
            bullets(found.misses)
            if found.misses
            else text("No group statistic clearly departs from its prediction.")
        )
    yield heading("Before you trust this")
    if not found.warnings:
        yield text("Every fit converged, and nothing calls for a warning.")
    yield from map(alert, found.warnings)
