"""The right side of an lme4 formula, as terms. Nothing in a formula is ever run as Python."""

import ast
import re
from dataclasses import dataclass

from ...data import InputError
from ...data.expressions import column_name, parse

# Respelt so that Python's parser gives lme4's order of operations.
SPELLING = {"||": "^", ":": "**", "^": " @ "}
INTERCEPT: tuple[str, ...] = ()
MOST_TERMS = 128

type Term = tuple[str, ...]  # an interaction of variables, each an expression's text


@dataclass(frozen=True)
class Varying:
    """`(terms | group)`, or with `||` if the terms are not correlated."""

    terms: tuple[Term, ...]
    group: Term
    correlated: bool


@dataclass(frozen=True)
class Formula:
    fixed: tuple[Term, ...]
    varying: tuple[Varying, ...]
    expressions: dict[str, ast.expr]


def parse_formula(text: str) -> Formula:
    if "~" in text.strip()[1:]:
        raise InputError(f'write only the right side of the formula: "{text.partition("~")[2].strip()}".')
    if text.strip() != "1" and re.fullmatch(r"\s*[\d.]+\s*", text):
        raise InputError(f'"{text}" in quotes is read as a formula. To fix the parameter, remove the quotes.')
    expressions: dict[str, ast.expr] = {}
    varying: list[Varying] = []
    fixed = _sum(parse(text.strip().removeprefix("~"), SPELLING), expressions, varying)
    return Formula(fixed, tuple(varying), expressions)


def _sum(node: ast.expr, expressions: dict[str, ast.expr], varying: list[Varying] | None) -> tuple[Term, ...]:
    """The terms of a sum, lowest order first. Its `(… | …)` parts go to `varying`."""
    terms = [INTERCEPT]
    for sign, part in _addends(node):
        if isinstance(part, ast.BinOp) and isinstance(part.op, ast.BitOr | ast.BitXor) and sign > 0:
            if varying is None:
                raise InputError("one (… | group) term cannot hold another.")
            inner = _sum(part.left, expressions, None)
            varying += [
                Varying(inner, group, isinstance(part.op, ast.BitOr))
                for group in _terms(part.right, expressions)
            ]
            continue
        if isinstance(part, ast.Constant) and part.value in (0, 1):
            sign, named = sign * (1 if part.value else -1), [INTERCEPT]
        else:
            named = _terms(part, expressions)
        if sign > 0:
            terms = _distinct(terms + named)
        else:
            terms = [term for term in terms if set(term) not in map(set, named)]
    if not terms:
        raise InputError("the formula has no terms. Write 1 for a constant.")
    return tuple(sorted(terms, key=len))


def _addends(node: ast.expr) -> list[tuple[int, ast.expr]]:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return [(-1, node.operand)]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return [*_addends(node.left), (1 if isinstance(node.op, ast.Add) else -1, node.right)]
    return [(1, node)]


def _terms(node: ast.expr, expressions: dict[str, ast.expr]) -> list[Term]:
    if column_name(node) or isinstance(node, ast.Call):
        node = _Powers().visit(node)
        expressions[text := ast.unparse(node)] = node
        return [(text,)]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult | ast.Pow | ast.Div):
        left, right = _terms(node.left, expressions), _terms(node.right, expressions)
        outer = [tuple(name for term in left for name in term)] if isinstance(node.op, ast.Div) else left
        crossed = [tuple(dict.fromkeys(first + second)) for first in outer for second in right]
        kinds = {
            ast.Add: left + right,
            ast.Mult: left + right + crossed,
            ast.Pow: crossed,
            ast.Div: left + crossed,
        }
        return _distinct(kinds[type(node.op)])
    raise InputError(
        f'"{ast.unparse(node)}" is not a term. Join columns with +, * or :, put arithmetic inside I(…), '
        "and write each group's effects in brackets, as (1 | participant)."
    )


def _distinct(terms: list[Term]) -> list[Term]:
    first = {frozenset(term): term for term in reversed(terms)}
    if len(first) > MOST_TERMS:
        raise InputError(f"the formula has more than {MOST_TERMS} terms, the limit.")
    return list(dict.fromkeys(first[frozenset(term)] for term in terms))


class _Powers(ast.NodeTransformer):
    """Inside a call, as in I(k^2), the respelt ^ is a power, and binds before a product."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.MatMult):
            return node
        if isinstance(node.left, ast.BinOp | ast.UnaryOp):
            raise InputError("write a power of an expression with **, as in I((k - 1)**2).")
        return ast.BinOp(node.left, ast.Pow(), node.right)
