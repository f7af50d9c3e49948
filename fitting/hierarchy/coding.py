"""Terms as columns of numbers, with the levels and constants that code new rows in the same way."""

from __future__ import annotations

import ast
import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...data import InputError, Trials
from ...data.arrays import Floats
from ...data.columns import natural_order, spelling
from ...data.expressions import evaluate, names_in
from ...data.problems import listing, suggest
from ...data.reading.files import cell_text
from .formulas import INTERCEPT, Term

MOST_COLUMNS = 200
FACTOR_FUNCTIONS = ("C", "factor", "S")


@dataclass(frozen=True, eq=False)
class Variable:
    """A predictor. A factor has `levels`, the first being the reference unless it is `sum_coded`."""

    text: str
    node: ast.expr
    levels: tuple[str, ...] | None = None
    sum_coded: bool = False

    @property
    def reads(self) -> list[str]:
        return names_in(self.node)

    def labels(self, table: pd.DataFrame) -> np.ndarray:
        codes, values = pd.factorize(evaluate(self.node, table))
        return np.array([*map(cell_text, values.tolist()), ""], object)[codes]

    def columns(self, table: pd.DataFrame, every_level: bool) -> dict[str, Floats]:
        if self.levels is None:
            return {self.text: evaluate(self.node, table).to_numpy(float)}
        labels = self.labels(table)
        if unknown := set(labels) - set(self.levels):
            raise InputError(
                f"{self.text} has no level '{min(unknown)}'. {suggest(min(unknown), self.levels)}"
            )
        dummies = {f"{self.text}[{level}]": (labels == level).astype(float) for level in self.levels}
        if every_level:
            return dummies
        omitted = dummies.pop(f"{self.text}[{self.levels[-1 if self.sum_coded else 0]}]")
        return {name: column - omitted * self.sum_coded for name, column in dummies.items()}


def read_variable(text: str, node: ast.expr, trials: Trials, as_factor: bool = False) -> Variable:
    """Learn a predictor's levels, or its centre and scale, from the trials."""
    table, function, reference = trials.design.table, "", None
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in FACTOR_FUNCTIONS:
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        if not 1 <= len(arguments) <= 2 or not all(isinstance(each, ast.Constant) for each in arguments[1:]):
            raise InputError(f"write {text} as C(column), or as C(column, 'reference level').")
        function, node = node.func.id, arguments[0]
        reference = cell_text(ast.literal_eval(arguments[1])) if arguments[1:] else None
    node = _Freeze(table).visit(copy.deepcopy(node))
    values = evaluate(node, table)
    numeric = pd.api.types.is_numeric_dtype(values) and not (function or as_factor)
    absent = ~np.isfinite(values.to_numpy(float, na_value=np.nan)) if numeric else values.isna().to_numpy()
    if absent.any():
        raise InputError(
            f"{text} is missing or undefined on {absent.sum():,} trial(s), first at "
            f"{trials.source.place(trials.ids[absent][0])}. Fill it in, or leave those rows out with `keep`."
        )
    if numeric:
        return Variable(text, node)
    found = set(Variable(text, node).labels(table))
    ordered = (
        map(cell_text, values.cat.categories)
        if isinstance(values.dtype, pd.CategoricalDtype)
        else natural_order(found)
    )
    levels = [level for level in ordered if level in found]
    if not (function or as_factor):
        _refuse_mistyped(text, levels)
    if reference is not None:
        if reference not in levels:
            raise InputError(f"{text} has no level '{reference}'. {suggest(reference, levels)}")
        levels.sort(key=lambda level: level != reference)
    return Variable(text, node, tuple(levels), function == "S")


def _refuse_mistyped(text: str, levels: list[str]) -> None:
    folded = pd.Series(map(spelling, levels))
    if (twins := folded.duplicated(keep=False).to_numpy()).any():
        raise InputError(
            f"{text} has levels that differ only in case or punctuation "
            f"({listing(np.array(levels)[twins])}). Use one spelling."
        )
    numbers = pd.Series(levels).str.fullmatch(r"[-+]?[\d.,]+").to_numpy(bool)
    if numbers.sum() > 2:
        odd = "holds text among its numbers" if not numbers.all() else "has numbers that could be codes"
        raise InputError(
            f"{text} {odd} ({listing(np.array(levels)[~numbers | numbers.all()], 3)}). Write C({text}) if "
            "it is a factor. Otherwise correct the cells, or give the decimal mark under [data]."
        )


class _Freeze(ast.NodeTransformer):
    """Replaces center(x) and scale(x) by arithmetic with the data's own constants."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if not (isinstance(node.func, ast.Name) and node.func.id in ("center", "scale")):
            return node
        evaluate(node, self.table)
        values = evaluate(node.args[0], self.table).astype(float)
        centred = ast.BinOp(node.args[0], ast.Sub(), ast.Constant(float(np.nan_to_num(values.mean()))))
        return (
            centred
            if node.func.id == "center"
            else ast.BinOp(centred, ast.Div(), ast.Constant(float(np.nan_to_num(values.std()))))
        )


@dataclass(frozen=True, eq=False)
class Columns:
    """A design matrix. `scale` is each column's typical step; `level` marks the intercepts."""

    names: list[str]
    matrix: Floats
    scale: Floats
    level: np.ndarray


def code_terms(terms: Sequence[Term], variables: Mapping[str, Variable], table: pd.DataFrame) -> Columns:
    """Code as R does: a factor drops its reference level if the term without it is already in the model."""
    present, has_constant = {frozenset(term) for term in terms}, INTERCEPT in terms
    names, columns, scales, levels = [], [], [], []
    for term in terms:
        sizes = [len(variables[text].levels or "1") for text in term]
        if len(names) + math.prod(sizes) > MOST_COLUMNS:
            raise InputError(
                f"{':'.join(term)} makes more than {MOST_COLUMNS} coefficients, the limit. "
                f"For a factor with many levels write (1 | {term[-1]})."
            )
        whole = [
            frozenset(term) - {text} not in present and not (len(term) == 1 and has_constant) for text in term
        ]
        parts = [variables[text].columns(table, every) for text, every in zip(term, whole, strict=True)]
        if not all(parts):
            raise InputError(
                f"{':'.join(term)} has a factor with only one level, so it has no effect to estimate."
            )
        steps = [
            2 * part[text].std() or 1.0
            for text, part in zip(term, parts, strict=True)
            if variables[text].levels is None
        ]
        is_level = not steps and all(whole) and (not term or not has_constant)
        has_constant |= is_level
        for combination in itertools.product(*(part.items() for part in parts)):
            names.append(":".join(name for name, _ in combination) or "Intercept")
            columns.append(math.prod((column for _, column in combination), start=np.ones(len(table))))
            scales.append(math.prod(steps))
            levels.append(is_level)
    return Columns(names, np.column_stack(columns), np.array(scales, float), np.array(levels))


def refuse_dependent(columns: Columns) -> None:
    """Raise if some column follows from the ones before it, so that the design cannot identify it."""
    sizes = np.linalg.norm(columns.matrix, axis=0)
    triangle = np.linalg.qr(columns.matrix / np.where(sizes > 0, sizes, 1), mode="r")
    for index, name in enumerate(columns.names):
        if index >= len(triangle) or abs(triangle[index, index]) < 1e-7:
            weights = np.linalg.lstsq(triangle[:index, :index], triangle[:index, index])[0] if index else []
            others = [
                other for other, weight in zip(columns.names, weights, strict=False) if abs(weight) > 1e-6
            ]
            cause = (
                f"cannot be told apart from {listing(others)}"
                if set(others) - {"Intercept"}
                else "never varies"
            )
            raise InputError(
                f"the design cannot identify {name}: on these trials it {cause}. Remove that term."
            )
