"""A figure as the bytes of a file, the same on every run."""

import io
import re
import string
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib as mpl
from fontTools import subset
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, FontProperties, findfont, fontManager
from matplotlib.text import Text

TYPEFACE = "DejaVu Sans"
USUAL_CHARACTERS = frozenset(string.printable + "−–…°×·±")


def svg_bytes(figure: Figure) -> bytes:
    settings = {"svg.fonttype": "none", "svg.hashsalt": "hickfit"}
    svg = _saved(figure, "svg", settings, {"Date": None, "Creator": None})
    # A reader may not have matplotlib's font, and its list of fallbacks is most of a small file.
    svg = re.sub(rb"font-family: [^;\"]*", f"font-family: '{TYPEFACE}', Verdana, sans-serif".encode(), svg)
    return re.sub(rb"\s*\n\s*", b" ", re.sub(rb"(?<=[ ML]) ?(-?\d+\.\d\d)\d{4}(?= )", rb"\1", svg))


def pdf_bytes(figure: Figure) -> bytes:
    """With TrueType fonts embedded, as journals ask."""
    characters = USUAL_CHARACTERS.union(*(text.get_text() for text in figure.findobj(Text)))
    settings = {"pdf.fonttype": 42, "font.sans-serif": [_typeface_with(characters).name]}
    return _saved(figure, "pdf", settings, {"CreationDate": None})


def _saved(figure: Figure, kind: str, settings: Any, metadata: dict[str, None]) -> bytes:
    buffer = io.BytesIO()
    with mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # a browser has more fonts
        figure.savefig(buffer, format=kind, metadata=metadata)
    return buffer.getvalue()


@cache
def _typeface_with(characters: frozenset[str]) -> TemporaryDirectory:
    """A folder with the typeface cut down to some characters, known to matplotlib by the folder's name.

    matplotlib would cut the whole typeface down again for each PDF, which is most of a report's time.
    """
    folder, options = TemporaryDirectory(ignore_cleanup_errors=True), subset.Options(notdef_outline=True)
    options.drop_tables += ["FFTM", "MATH"]
    for weight in ("normal", "bold"):
        path, cutter = str(Path(folder.name) / f"{weight}.ttf"), subset.Subsetter(options)
        cutter.populate(text="".join(characters))
        with subset.load_font(findfont(FontProperties(family=TYPEFACE, weight=weight)), options) as font:
            cutter.subset(font)
            font.save(path)
        fontManager.ttflist.append(FontEntry(path, name=folder.name, weight=weight, size="scalable"))
    return folder
