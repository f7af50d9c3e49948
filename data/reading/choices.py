"""Alternatives, choices, targets and streams, as positions among the alternatives on offer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Flags, Ints, unroll
from ..columns import natural_order
from ..limits import MAX_K
from ..problems import InputError, Problems, listing
from ..streams import Streams
from ..tasks import Bricks, Choice, DiscreteTask, StreamTask, Tokens
from ..trials import UNKNOWN
from . import values
from .files import TextTable, read_table
from .stream_text import parse_bricks, split_symbols


@dataclass(frozen=True)
class Choices:
    k: Ints
    labels: tuple[str, ...]
    offered: Ints | None
    choice: Ints
    target: Ints
    correct: Flags
    streams: Streams | None


def has_answer(table: TextTable, roles: Mapping[str, str], task: DiscreteTask) -> Flags:
    """Which rows hold a choice, or at least whether it was right."""
    if "choice" not in roles:
        return ~values.is_missing(table.cells[roles["correct"]])
    return values.labels(table.cells[roles["choice"]], _word_labels(table, roles, task)) != ""


def read_choices(table: TextTable, roles: Mapping[str, str], task: DiscreteTask, responded: Flags) -> Choices:
    problems, known = Problems(), _word_labels(table, roles, task)
    named = {
        role: values.labels(table.cells[roles[role]], known) for role in ("choice", "target") if role in roles
    }
    if "choice" in named:
        named["choice"] = np.where(responded, named["choice"], "")
    symbols = lengths = None
    if "stream" in roles and not isinstance(task, Bricks):
        seen = [*(task.labels or ()), *(label for column in named.values() for label in set(column))]
        symbols, lengths = split_symbols(table, roles["stream"], seen)
    offers = _offers(table, roles)
    relative = task.target_code if isinstance(task, StreamTask) else None

    # Targets and streams define the alternatives, so that a mistyped choice is not taken for one more.
    evidence = [symbols] if relative else [symbols, named.get("target")]
    used = set().union(*(set(each) for each in evidence if each is not None)) - {""}
    k = _read_k(table, roles, task, offers, used)
    labels = _labels(task, k, offers, used, set(named.get("choice", ())) - {""}, has_stream="stream" in roles)
    offered = None if offers is None else _offered(table, roles["alternatives"], offers, labels, k)

    positions = {role: np.full(len(table), UNKNOWN) for role in ("choice", "target")}
    for role, column in named.items() if labels and not relative else ():
        with problems.collect():
            if role == "target" and isinstance(task, Choice):
                labels, offered, positions[role] = _place_targets(column, labels, offered, k)
                continue
            positions[role] = _positions(column, np.arange(len(table)), labels, offered, k)
            _refuse_unoffered(table, roles[role], (positions[role] == UNKNOWN) & (column != ""), labels)
    streams = None
    with problems.collect():
        if symbols is not None and lengths is not None:
            streams = _token_streams(table, roles["stream"], symbols, lengths, labels, offered, k)
        elif "stream" in roles:
            streams = parse_bricks(table, roles["stream"], k)
    problems.raise_any()

    choice, target = positions["choice"], positions["target"]
    if relative:
        if relative not in labels or (k <= labels.index(relative)).any():
            raise InputError(f"target_code = '{relative}' is not on offer on every trial: {listing(labels)}.")
        target = np.full(len(table), labels.index(relative))
        named.setdefault("target", np.full(len(table), relative, object))
    elif isinstance(task, Tokens) and streams is not None:
        target = _final_majority(table, roles, task, streams, k, target)
    correct = _read_correct(table, roles, named, choice, target, k, responded)
    if labels and not relative:
        target = np.where((target == UNKNOWN) & (choice != UNKNOWN) & correct, choice, target)
        target = np.where((target == UNKNOWN) & (choice != UNKNOWN) & (k == 2), 1 - choice, target)
    if streams is not None:
        table.refuse(
            (target == UNKNOWN) & responded,
            roles["stream"],
            "is a stream whose target is not known. Give a target column, or target_code under [task] "
            "if streams are coded relative to the target.",
        )
    return Choices(k, labels, offered, choice, target, correct & responded, streams)


def read_offers(frame: pd.DataFrame, task: Choice) -> tuple[Ints, tuple[str, ...], Ints | None, Ints]:
    """K, labels, offers and targets, from a design's table that has no responses."""
    roles = {role: role for role in ("k", "target", "alternatives") if role in frame}
    table = read_table(frame[list(roles)].assign(row=1), [])
    named = (
        values.labels(table.cells["target"], task.labels or ())
        if "target" in roles
        else np.full(len(frame), "")
    )
    offers, used = _offers(table, roles), set(named) - {""}
    k = _read_k(table, roles, task, offers, used)
    labels = _labels(task, k, offers, used, set(), has_stream=False)
    labels = labels or tuple(str(number + 1) for number in range(k.max()))
    offered = None if offers is None else _offered(table, "alternatives", offers, labels, k)
    return k, *_place_targets(named, labels, offered, k)


def _word_labels(table: TextTable, roles: Mapping[str, str], task: DiscreteTask) -> tuple[str, ...]:
    """Labels that count even if they look like a missing value, such as `none` or `-`."""
    if task.labels or "target" not in roles:
        return task.labels or ()
    return tuple(word for word in ("none", "-") if (table.cells[roles["target"]] == word).sum() > 1)


def _offers(table: TextTable, roles: Mapping[str, str]) -> list[list[str]] | None:
    if "alternatives" not in roles:
        return None
    return [re.findall(r"[^\s,;|\[\]'\"]+", text) for text in table.cells[roles["alternatives"]]]


def _read_k(
    table: TextTable,
    roles: Mapping[str, str],
    task: DiscreteTask,
    offers: list[list[str]] | None,
    used: set[str],
) -> Ints:
    if "k" in roles:
        k = values.numbers(table, roles["k"], None)
        complaint = f"is not a number of alternatives. K must be a whole number from 2 to {MAX_K}."
        table.refuse(~np.isin(k, range(2, MAX_K + 1)), roles["k"], complaint)
        if task.k:
            table.refuse(k != task.k, roles["k"], f"contradicts k = {task.k} under [task]. Remove one.")
        return k.astype(np.int64)
    if offers is not None:
        k = np.array([len(offer) for offer in offers])
        table.refuse((k < 2) | (k > MAX_K), roles["alternatives"], f"must list 2 to {MAX_K} alternatives.")
        return k
    if not 2 <= (k := task.k or len(task.labels or ())) <= MAX_K:
        raise InputError(
            f"{table.file[0]}: the number of alternatives is not given. Write k = {max(len(used), 2)} under "
            '[task] if it is the same on every trial, or k = "its column" under [data.columns].'
        )
    return np.full(len(table), k)


def _labels(
    task: DiscreteTask,
    k: Ints,
    offers: list[list[str]] | None,
    used: set[str],
    chosen: set[str],
    has_stream: bool,
) -> tuple[str, ...]:
    """The alternatives in order, or none where the data do not say which were on offer."""
    most = int(k.max())
    if task.labels:
        if len(task.labels) < most:
            raise InputError(f"K reaches {most}, but [task] lists {len(task.labels)} labels. List them all.")
        return task.labels
    if offers is not None:
        return tuple(natural_order(label for offer in offers for label in offer))
    numbered = all(label.isdecimal() for label in used | chosen)
    if isinstance(task, Bricks) and (has_stream or (numbered and used | chosen)):
        return tuple(str(number + 1) for number in range(most))
    if isinstance(task, Choice) and len(chosen) == most < len(used) and (k == most).all():
        return tuple(natural_order(chosen))  # the other targets are stimuli that were not on offer
    labels = natural_order(used if len(used) >= most else used | chosen)
    if has_stream and len(labels) > most:
        raise InputError(
            f"streams and targets use {len(labels)} symbols ({listing(labels)}), but K is at most {most}. "
            "List the alternatives as labels = [...] under [task] to see which rows are at fault."
        )
    if has_stream or (len(labels) == most and (k == most).all()):
        return (*labels, *(f"unseen {number + 1}" for number in range(most - len(labels))))
    return ()


def _offered(
    table: TextTable, column: str, offers: list[list[str]], labels: tuple[str, ...], k: Ints
) -> Ints:
    faulty = np.array([len(offer) != n or len(set(offer)) != n for offer, n in zip(offers, k, strict=True)])
    table.refuse(faulty, column, "does not list K different alternatives. Separate them with spaces.")
    offered = np.full((len(k), k.max()), UNKNOWN)
    offered[unroll(k)] = pd.Index(labels).get_indexer(
        pd.Index([label for offer in offers for label in offer])
    )
    _refuse_unoffered(table, column, (offered != UNKNOWN).sum(axis=1) < k, labels)
    return offered


def _positions(
    named: np.ndarray, trial: Ints, labels: tuple[str, ...], offered: Ints | None, k: Ints
) -> Ints:
    """Where each label stands among its trial's alternatives, or UNKNOWN if it is not among them."""
    index = pd.Index(labels).get_indexer(pd.Index(named))
    if offered is None:
        return np.where(index < k[trial], index, UNKNOWN)
    matches = (offered[trial] == index[:, None]) & (index != UNKNOWN)[:, None]
    return np.where(matches.any(axis=1), matches.argmax(axis=1), UNKNOWN)


def _place_targets(
    named: np.ndarray, labels: tuple[str, ...], offered: Ints | None, k: Ints
) -> tuple[tuple[str, ...], Ints | None, Ints]:
    """The labels, offers and targets' positions, where a stimulus that is not on offer goes after those that
    are. Whether that can be is for each model to say.
    """
    position = _positions(named, np.arange(len(k)), labels, offered, k)
    if not (off := (position == UNKNOWN) & (named != "")).any():
        return labels, offered, position
    labels = (*labels, *natural_order(set(named[off]) - set(labels)))
    index = pd.Index(labels).get_indexer(pd.Index(named))
    if offered is None:
        return labels, None, index
    offered = np.pad(offered, ((0, 0), (0, 1)), constant_values=UNKNOWN)
    offered[off, k[off]] = index[off]
    return labels, offered, np.where(off, k, position)


def _refuse_unoffered(table: TextTable, column: str, rows: Flags, labels: tuple[str, ...]) -> None:
    table.refuse(
        rows,
        column,
        f"is not among the trial's alternatives (K of {listing(labels, most=12)}). Correct it, leave such "
        "rows out with `keep`, or check the alternatives: their column, or labels = [...] under [task].",
    )


def _token_streams(
    table: TextTable,
    column: str,
    symbols: np.ndarray,
    lengths: Ints,
    labels: tuple[str, ...],
    offered: Ints | None,
    k: Ints,
) -> Streams:
    trial = unroll(lengths)[0]
    position = _positions(symbols, trial, labels, offered, k)
    if (stray := position == UNKNOWN).any():
        table.refuse(
            np.isin(np.arange(len(table)), trial[stray]),
            column,
            f"holds '{symbols[stray][0]}', which is not among the trial's alternatives ({listing(labels)}). "
            "Use the same symbols as the choices do.",
        )
    return Streams((1 << position).astype(np.uint32), lengths)


def _final_majority(
    table: TextTable, roles: Mapping[str, str], task: Tokens, streams: Streams, k: Ints, target: Ints
) -> Ints:
    """Targets checked against, or else taken from, the streams that were recorded to the end."""
    complete = streams.lengths == task.max_steps
    winners = np.append(streams.leaders(int(k.max()))[1], 0)[streams.offsets[1:] - 1].astype(np.int64)
    if "target" in roles:
        wrong = complete & (target != UNKNOWN) & ((winners >> np.maximum(target, 0)) & 1 == 0)
        table.refuse(wrong, roles["target"], "is not the stream's final majority. Check how both are coded.")
    settled = (target == UNKNOWN) & complete & (np.bitwise_count(winners) == 1)
    return np.where(settled, np.bitwise_count(winners - 1).astype(np.int64), target)


def _read_correct(
    table: TextTable,
    roles: Mapping[str, str],
    named: Mapping[str, np.ndarray],
    choice: Ints,
    target: Ints,
    k: Ints,
    responded: Flags,
) -> Flags:
    derived = np.where((choice != UNKNOWN) & (target != UNKNOWN), choice == target, np.nan)
    if len(named) == 2:
        both = (named["choice"] != "") & (named["target"] != "")
        derived = np.where(both, named["choice"] == named["target"], derived)
        # Where the alternatives are known, stimuli may be other things, such as wavelengths.
        if (
            both.sum() >= 20
            and (target < k).all()
            and not set(named["choice"][both]) & set(named["target"][both])
        ):
            table.refuse(both, roles["choice"], "is never a target's label. Code choices and targets alike.")
    if "correct" in roles:
        stated = np.full(len(table), np.nan)
        stated[responded] = values.truths(table.take(responded), roles["correct"])
        disagree = np.abs(stated - derived) == 1
        table.refuse(disagree, roles["correct"], "contradicts the choice and the target. Check all three.")
        derived = np.where(np.isnan(stated), derived, stated)
    column = roles.get("target") or roles.get("correct") or roles["choice"]
    table.refuse(np.isnan(derived) & responded, column, "leaves it unknown whether the response was right.")
    return derived == 1
