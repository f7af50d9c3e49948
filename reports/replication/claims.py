"""What the 2009 paper says of its models, beside what the simulations give. Every verdict is computed."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...data import Bricks
from ...data.statistics.times import LEVEL_NAMES
from ...models import Known, Vague

LINEAR = 0.95  # the R² from which a relation counts as a straight line
EXAMPLES = (
    ("4.1.1", Known(), (3, 7), (0.078, 0.923)),
    ("4.1.1", Known(), (3, 7, 1, 2), (0.073, 0.867, 0.021, 0.039)),
    ("4.2.1", Vague(), (3, 7), (0.094, 0.906)),
    ("4.2.1", Vague(), (3, 7, 1, 2), (0.052, 0.898, 0.019, 0.031)),
)


class Claim(NamedTuple):
    section: str
    published: str
    found: str
    agrees: bool


def claims(table: Any) -> Iterator[Claim]:
    """`table` has a row for each model, threshold and K."""
    runs = {model: [rows for _, rows in own.groupby("threshold")] for model, own in table.groupby("model")}
    yield from _examples()
    yield from _known(runs["known"])
    yield from _vague(runs["vague"], runs["known"])
    yield from _heuristics(runs["max-minus-next"], runs["max-minus-average"][0])
    yield from _information(runs)


def _r_squared(x: Any, y: Any) -> float:
    return float(np.corrcoef(x, y)[0, 1] ** 2)


def _each(values: Any, places: int = 3) -> str:
    return ", ".join(f"{value:.{places}f}" for value in values).replace("-", "−")


def _ends(runs: list[Any], column: str, places: int = 3) -> str:
    return "; ".join(
        f"{rows[column].iloc[0]:.{places}f} at K = 2 and {rows[column].iloc[-1]:.{places}f} at K = 12, for "
        f"{rows['threshold'].iloc[0]:g}"
        for rows in runs
    )


def _straight(section: str, published: str, fits: list[float]) -> Claim:
    return Claim(
        section, published, f"R² of {min(fits):.3f}" + " or more" * (len(fits) > 1), min(fits) >= LINEAR
    )


def _examples() -> Iterator[Claim]:
    for section, model, heights, printed in EXAMPLES:
        found = 1 / (1 + np.exp(-model.evidence_for(Bricks(), heights, 10)))
        published = f"The {model.kind} observer's posterior for the heights {heights} is {_each(printed)}."
        yield Claim(section, published, _each(found, 4), bool(np.abs(found - printed).max() <= 0.001))


def _known(runs: list[Any]) -> Iterator[Claim]:
    overshoot = np.concatenate([rows["accuracy"] - rows["threshold"] for rows in runs])
    published = "With known rates, accuracy is slightly above the criterion at every K."
    yield Claim(
        "4.1.2",
        published,
        f"above it by {overshoot.min():.3f} to {overshoot.max():.3f}",
        bool(0 < overshoot.min() <= overshoot.max() < 0.1),
    )
    yield _straight(
        "4.1.2",
        "Mean time is linear in log K (Hick's law).",
        [_r_squared(np.log(rows["k"]), rows["mean_steps"]) for rows in runs],
    )
    fits = [_r_squared(np.log(rows["k"]), rows[level]) for rows in runs for level in LEVEL_NAMES]
    yield _straight("4.1.2", "So is each quantile, perhaps except at the smallest K.", fits)
    yield _straight(
        "4.1.2",
        "The SD of time is linear in its mean.",
        [_r_squared(rows["mean_steps"], rows["sd_steps"]) for rows in runs],
    )
    both = [np.concatenate([rows[column] for rows in runs]) for column in ("mean_steps", "sd_steps")]
    yield _straight("4.1.2", "That line is almost the same for both criteria.", [_r_squared(*both)])


def _vague(runs: list[Any], known: list[Any]) -> Iterator[Claim]:
    extra = np.concatenate(
        [
            own["mean_steps"].to_numpy() / other["mean_steps"].to_numpy() - 1
            for own, other in zip(runs, known, strict=True)
        ]
    )
    published = "Vague knowledge needs considerably more steps (read here as typically over a quarter more)."
    yield Claim(
        "4.2.2",
        published,
        f"{extra.min():.0%} to {extra.max():.0%} more, with a median of {np.median(extra):.0%}".replace(
            "-0%", "0%"
        ),
        bool(np.median(extra) > 0.25),
    )
    bends = [np.polyfit(np.log2(rows["k"]), rows["mean_steps"], 2)[0] for rows in runs]
    yield Claim(
        "4.2.2",
        "Its mean time is slightly convex in log K.",
        f"quadratic terms of {_each(bends, 2)} steps a bit², negative if concave",
        min(bends) > 0,
    )
    rises = [rows["accuracy"].iloc[-1] - rows["accuracy"].iloc[0] for rows in runs]
    yield Claim("4.2.2", "Its accuracy rises with K.", _ends(runs, "accuracy"), min(rises) > 0.01)
    yield _straight(
        "4.2.2",
        "The SD of its time is linear in the mean.",
        [_r_squared(rows["mean_steps"], rows["sd_steps"]) for rows in runs],
    )


def _heuristics(runs: list[Any], average: Any) -> Iterator[Claim]:
    yield _straight(
        "6",
        "Max-minus-next follows Hick's law.",
        [_r_squared(np.log(rows["k"]), rows["mean_steps"]) for rows in runs],
    )
    falls = all((np.diff(rows["accuracy"]) < 0).all() for rows in runs)
    yield Claim("6", "Its accuracy falls with K, as people's does.", _ends(runs, "accuracy"), falls)
    faster = bool((np.diff(average["mean_steps"]) < 0).all())
    yield Claim(
        "6", "Max-minus-average takes fewer steps as K grows.", _ends([average], "mean_steps", 1), faster
    )


def _information(runs: dict[str, list[Any]]) -> Iterator[Claim]:
    rows = runs["max-minus-next"][1]
    k, right = rows["k"].iloc[-1], rows["accuracy"].iloc[-1]
    printed = (1 - right) * np.log2(k - 1) - right * np.log2(right) - (1 - right) * np.log2(1 - right)
    found = (
        f"As printed it gives {printed:.3f} bits at K = 12 and a threshold of 3, the uncertainty that "
        f"remains; {rows['bits'].iloc[-1]:.3f} are transmitted"
    )
    yield Claim(
        "7",
        "Eq. 8 gives the information transmitted.",
        found,
        bool(abs(printed - rows["bits"].iloc[-1]) < 0.001),
    )
    fits = {
        model: min(
            _r_squared(x, rows["bits"])
            for rows in runs[model]
            for x in (np.log(rows["k"]), rows["mean_steps"])
        )
        for model in ("known", "vague", "max-minus-next")
    }
    only = [model for model, fit in fits.items() if fit >= LINEAR] == ["max-minus-next"]
    published = "Only max-minus-next has information linear in both log K and mean time."
    yield Claim(
        "7", published, "smallest R²: " + ", ".join(f"{model} {fit:.3f}" for model, fit in fits.items()), only
    )
    for rows, rate in zip(runs["max-minus-next"], (0.054, 0.018), strict=True):
        slope = np.polyfit(rows["mean_steps"], rows["bits"], 1)[0]
        published = (
            f"Max-minus-next at a threshold of {rows['threshold'].iloc[0]:g} transmits {rate} bits a step."
        )
        yield Claim("7", published, f"{slope:.4f} bits a step", bool(abs(slope - rate) <= 0.0005))
