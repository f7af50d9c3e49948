"""The language of `keep`, `derive` and formula terms.

Study files get passed around, so nothing here calls `eval`. Python's parser makes a tree, and this module
computes the few kinds of node that it knows.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .columns import find_column
from .problems import InputError, suggest

MAX_LENGTH, MAX_OPERATORS = 5_000, 150

ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
NUMERIC_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "round": np.round,
    "center": lambda x: x - x.mean(),
    "scale": lambda x: (x - x.mean()) / x.std(),
}
FUNCTIONS = (*NUMERIC_FUNCTIONS, "missing", "where", "I")
TRUTH = {"true": True, "TRUE": True, "false": False, "FALSE": False}


def parse(text: str, spelling: Mapping[str, str] | None = None) -> ast.expr:
    """The tree of an expression, after respelling operators. `Backticks` quote a column's name."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression has more than {MAX_LENGTH:,} characters. Shorten it.")
    respell = {"&&": " and ", "&": " and ", "||": " or ", "|": " or "} if spelling is None else spelling
    quoted: dict[str, str] = {}

    def replace(match: re.Match[str]) -> str:
        if (token := match[0]).startswith("`"):
            quoted[stand_in := f"_quoted{len(quoted)}_"] = token[1:-1]
            return stand_in
        return respell.get(token, token)

    tokens = "|".join([r"`[^`]*`", r"'[^']*'", r'"[^"]*"', *map(re.escape, respell)])
    try:
        tree = ast.parse(f"({re.sub(tokens, replace, text)}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f'cannot read "{text}". Check the brackets and quotes, compare with ==, and put `backticks` '
            "around a column name that has spaces."
        ) from None
    operations = ast.operator | ast.unaryop | ast.Call | ast.Attribute
    if sum(isinstance(node, operations) for node in ast.walk(tree)) > MAX_OPERATORS:
        raise InputError(f"the expression has more than {MAX_OPERATORS} operations. Shorten it.")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree


def column_name(node: ast.expr) -> str | None:
    """The name that a node spells, with dots as in PsychoPy's `key_resp.rt`, or None if it is no name."""
    if isinstance(node, ast.Attribute) and (stem := column_name(node.value)):
        return f"{stem}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def names_in(node: ast.AST) -> list[str]:
    """The columns that an expression reads, as the user spelt them."""
    if isinstance(node, ast.expr) and (name := column_name(node)):
        return [] if name in TRUTH else [name]
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return list(dict.fromkeys(name for child in children for name in names_in(child)))


def evaluate(expression: str | ast.expr, table: pd.DataFrame) -> pd.Series:
    """The expression's value on each row of the table."""
    with np.errstate(all="ignore"):
        value = _value(parse(expression) if isinstance(expression, str) else expression, table)
    return value if isinstance(value, pd.Series) else pd.Series(value, index=table.index)


def select(expression: str, table: pd.DataFrame) -> np.ndarray:
    """Which rows pass a filter."""
    return _truth(evaluate(expression, table), parse(expression)).to_numpy(bool)


def _value(node: ast.expr, table: pd.DataFrame) -> Any:
    if name := column_name(node):
        return TRUTH[name] if name in TRUTH else table[find_column(name, table.columns)]
    match node:
        case ast.Constant(value=str() | bool() as constant):
            return constant
        case ast.Constant(value=int() | float() as constant) if abs(constant) < 1e300:
            return float(constant)
        case ast.UnaryOp(op=ast.USub()):
            return -_number(node.operand, table)
        case ast.UnaryOp(op=ast.Not() | ast.Invert()):
            return ~_truth(evaluate(node.operand, table), node.operand)
        case ast.BinOp() if type(node.op) in ARITHMETIC:
            return ARITHMETIC[type(node.op)](_number(node.left, table), _number(node.right, table))
        case ast.BoolOp():
            join = operator.and_ if isinstance(node.op, ast.And) else operator.or_
            return reduce(join, (_truth(evaluate(part, table), part) for part in node.values))
        case ast.Compare():
            pairs = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
            return reduce(operator.and_, (_compare(op, *sides, table) for op, sides in pairs))
        case ast.Call(func=ast.Name(id=function), keywords=[]):
            return _call(function, node.args, table)
    raise InputError(
        f'"{ast.unparse(node)}" is not allowed. Use columns, numbers, quoted text, arithmetic, comparisons, '
        f"and, or, not, in [...] and the functions {', '.join(FUNCTIONS)}."
    )


def _call(function: str, arguments: list[ast.expr], table: pd.DataFrame) -> Any:
    if function not in FUNCTIONS:
        raise InputError(f"'{function}' is not an allowed function. {suggest(function, FUNCTIONS)}")
    if len(arguments) != (wanted := 3 if function == "where" else 1):
        raise InputError(f"{function}() takes {wanted} value(s), not {len(arguments)}.")
    if function in NUMERIC_FUNCTIONS:
        return NUMERIC_FUNCTIONS[function](_number(arguments[0], table))
    first, *rest = (evaluate(argument, table) for argument in arguments)
    if function == "where":
        chosen = rest[0].astype(object).where(_truth(first, arguments[0]), rest[1].astype(object))
        return chosen.infer_objects()
    return first.isna() if function == "missing" else first


def _compare(op: ast.cmpop, left: ast.expr, right: ast.expr, table: pd.DataFrame) -> pd.Series:
    if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple | ast.Set):
        among = pd.Series(False, index=table.index)
        for option in right.elts:
            among |= _compare(ast.Eq(), left, option, table)
        return among if isinstance(op, ast.In) else ~among
    if type(op) not in COMPARISONS:
        raise InputError("compare with ==, !=, <, <=, >, >=, or in [a, b].")
    sides = [evaluate(left, table), evaluate(right, table)]
    if isinstance(op, ast.Eq | ast.NotEq):
        # Ids and labels are kept as text, yet `participant != 7` and `block == '1'` should both work.
        if any(map(pd.api.types.is_numeric_dtype, sides)):
            sides = [pd.Series(pd.to_numeric(side.astype(object), errors="coerce")) for side in sides]
        else:
            sides = [side.astype("str").str.casefold() for side in sides]
    else:
        sides = [_number(left, table), _number(right, table)]
    return COMPARISONS[type(op)](*sides)


def _number(node: ast.expr, table: pd.DataFrame) -> pd.Series:
    values = evaluate(node, table).astype(object)
    numbers = pd.Series(pd.to_numeric(values, errors="coerce"), dtype=float)
    if (text := values[numbers.isna() & values.notna()]).size:
        raise InputError(f"{ast.unparse(node)} must be a number here, but it holds '{text.iloc[0]}'.")
    return numbers


def _truth(values: pd.Series, node: ast.expr) -> pd.Series:
    if not values.dropna().isin([0, 1]).all():
        raise InputError(f"{ast.unparse(node)} is not true or false. Compare it with something, as in x > 0.")
    return values == 1
