import pytest

from hickfit.reports.figures.saving import pdf_bytes
from hickfit.reports.figures.style import panel


@pytest.mark.parametrize(
    ("label", "in_typeface"), [("speed", True), ("Скорость, größe, κ", True), ("速", False)]
)
def test_a_pdf_embeds_every_letter_that_the_typeface_has(label, in_typeface):
    pdf = pdf_bytes(panel(f"A {label}", label, label, simulated=True)[0])
    assert b"+DejaVuSans-Bold" in pdf
    assert b"/Type3" not in pdf
    assert (b"LastResort" not in pdf) == in_typeface
