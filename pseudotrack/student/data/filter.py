"""`student.filter`: a condition on the index's columns, parsed and never run as code."""

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pseudotrack.errors import UsageError

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda column, values: column.isin(values),
    ast.NotIn: lambda column, values: ~column.isin(values),
}


def parse_filter(text: str | None) -> pc.Expression:
    if not text:
        return pc.scalar(True)
    try:
        return _condition(ast.parse(text.strip(), mode="eval").body)
    except (
        SyntaxError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
        MemoryError,
    ):
        raise UsageError(
            f"Cannot understand student.filter {text!r}. Compare columns with values by <, <=, >, >=, ==, != "
            "or in, and combine with and, or, not: motion > 2 and visible_share >= 0.5"
        ) from None


def select(index: pa.Table, text: str | None) -> pa.Table:
    """The rows for which the condition holds. A comparison with a missing figure does not hold."""
    try:
        return index.filter(parse_filter(text))
    except pa.ArrowException as error:
        cause = str(error).splitlines()[0].partition(" in ")[0]
        columns = ", ".join(index.column_names)
        raise UsageError(
            f"student.filter does not fit the index ({cause}). Its columns: {columns}."
        ) from None


def _condition(node: ast.expr) -> pc.Expression:
    match node:
        case ast.BoolOp(joiner, parts):
            return reduce(_OPERATORS[type(joiner)], map(_condition, parts))
        case ast.UnaryOp(ast.Not(), part):
            return ~_condition(part)
        case ast.Compare(first, comparisons, others):
            sides = [
                pc.field(side.id) if isinstance(side, ast.Name) else ast.literal_eval(side)
                for side in (first, *others)
            ]
            tests = [_OPERATORS[type(kind)](*sides[at : at + 2]) for at, kind in enumerate(comparisons)]
            return reduce(operator.and_, tests, pc.scalar(True))
    raise ValueError(node)
