"""The pieces that a page is made of, and the page. The template escapes all text."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from urllib.parse import quote

import jinja2
from matplotlib.figure import Figure

from .figures.saving import pdf_bytes, svg_bytes


@dataclass(frozen=True)
class Block:
    """`kind` is one of the template's: text, note, alert, heading, list, code, table, figures or fold."""

    kind: str
    text: str = ""
    items: Sequence = ()
    header: Sequence[str] = ()
    flagged: frozenset[int] = frozenset()
    open: bool = False


@dataclass(frozen=True)
class Picture:
    name: str
    alt: str
    svg: bytes
    pdf: bytes | None

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


@dataclass
class Gallery:
    """The figures of a page. Each is rendered as it is added, and then let go."""

    with_pdf: bool
    pictures: list[Picture] = field(default_factory=list)

    def add(self, figure: Figure, alt: str, *name: str) -> Picture:
        svg, pdf = svg_bytes(figure), pdf_bytes(figure) if self.with_pdf else None
        self.pictures.append(Picture(file_name("-".join(name)), alt, svg, pdf))
        return self.pictures[-1]

    def files(self) -> dict[str, bytes]:
        return {
            f"figures/{each.name}.{kind}": content
            for each in self.pictures
            for kind, content in (("svg", each.svg), ("pdf", each.pdf))
            if content
        }


def file_name(name: str) -> str:
    """A name that is safe in a path on every system, and differs wherever the names do."""
    return re.sub(r"^\.|[^\w .+(),=-]", lambda match: quote(match[0], safe="").replace(".", "%2E"), name)


def text(content: str) -> Block:
    return Block("text", content)


def note(content: str) -> Block:
    return Block("note", content)


def alert(content: str) -> Block:
    return Block("alert", content)


def heading(content: str) -> Block:
    return Block("heading", content)


def code(content: str) -> Block:
    return Block("code", content)


def bullets(items: Iterable[str]) -> Block:
    return Block("list", items=list(items))


def figures(pictures: Iterable[Picture]) -> Block:
    return Block("figures", items=list(pictures))


def fold(title: str, blocks: Iterable[Block], open: bool = False) -> Block:
    return Block("fold", title, list(blocks), open=open)


def table(
    caption: str, header: Sequence[str], rows: Iterable[Sequence[object]], flagged: Iterable[bool] = ()
) -> Block:
    cells = [[str(cell) for cell in row] for row in rows]
    return Block("table", caption, cells, header, frozenset(at for at, flag in enumerate(flagged) if flag))


def page(title: str, subtitle: str, banner: str, sections: Mapping[str, Iterable[Block]]) -> bytes:
    """Empty sections are left out."""
    filled = {name: blocks for name, pending in sections.items() if (blocks := list(pending))}
    folder = files("hickfit.reports") / "templates"
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.tests["numeric"] = lambda cell: bool(re.fullmatch(r"[−<\d.,%]*( (to|of) [−\d.,%]+)?", cell))
    template = environment.from_string((folder / "page.html").read_text(encoding="utf-8"))
    style = (folder / "page.css").read_text(encoding="utf-8")
    return template.render(
        title=title, subtitle=subtitle, banner=banner, sections=filled, style=style
    ).encode()
