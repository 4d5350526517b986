"""Row filters such as ``mag < 19.8 or flux > 15``. The text is parsed into a syntax tree, and never executed."""

import ast
import operator
import re
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd

from deconfuse.errors import InputError
from deconfuse.io.inputs.tables import UserTable

_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
# Text literals are matched too, so that backticks inside them are not taken for a column name.
_QUOTED_TEXT = re.compile(r"""'[^']*'|"[^"]*"|`(?P<column>[^`]*)`""")
_SYNTAX_HELP = (
    "Expected comparisons (<, <=, >, >=, ==, !=) of columns, numbers and quoted text, joined by `and`, `or` and `not`. "
    "Put a column name that is not one plain word in backticks."
)


def evaluate_row_filter(table: UserTable, expression: str, missing: Sequence[float] = ()) -> np.ndarray:
    """Return whether each row satisfies `expression`.

    As in SQL, a comparison with a missing value is neither true nor false, and so is its negation.
    """
    try:
        return _RowFilter(table, missing).evaluate(expression).fillna(False).to_numpy(bool)
    except InputError as error:
        raise InputError(f"Invalid `filter` {expression!r}: {error}") from None


class _RowFilter:
    """Evaluates conditions to nullable boolean series."""

    def __init__(self, table: UserTable, missing: Sequence[float]) -> None:
        self._table, self._missing = table, missing
        self._columns_by_alias: dict[str, str] = {}

    def evaluate(self, expression: str) -> pd.Series:
        """Parse and evaluate a whole filter."""
        source = _QUOTED_TEXT.sub(self._replace_quoted_column, expression)
        try:
            return self._evaluate_condition(ast.parse(f"({source}\n)", mode="eval").body)
        except (SyntaxError, RecursionError):
            raise InputError(f"it cannot be parsed. {_SYNTAX_HELP}") from None

    def _replace_quoted_column(self, match: re.Match[str]) -> str:
        if match["column"] is None:
            return repr(match[0][1:-1])  # backslashes stay literal
        alias = f"_quoted_column_{len(self._columns_by_alias)}"
        self._columns_by_alias[alias] = match["column"]
        return f" {alias} "

    def _evaluate_condition(self, node: ast.expr) -> pd.Series:
        match node:
            case ast.BoolOp(op=operation, values=operands):
                combine = operator.and_ if isinstance(operation, ast.And) else operator.or_
                return reduce(combine, map(self._evaluate_condition, operands))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~self._evaluate_condition(operand)
            case ast.Compare(ops=operations) if all(type(operation) in _COMPARISONS for operation in operations):
                operand_pairs = pairwise([node.left, *node.comparators])
                return reduce(operator.and_, map(self._compare_operands, operations, operand_pairs))
            case ast.Name():
                name = self._get_column_name(node)
                is_missing = np.isnan(self._table.read_numbers_or_booleans(name))
                return pd.Series(self._table.read_booleans(name), dtype="boolean").mask(is_missing)
        raise InputError(f"{ast.unparse(node)!r} is not a condition. {_SYNTAX_HELP}")

    def _compare_operands(self, operation: ast.cmpop, operands: tuple[ast.expr, ast.expr]) -> pd.Series:
        is_text = any(isinstance(node, ast.Constant) and isinstance(node.value, str) for node in operands)
        left, right = (self._read_operand(node, is_text) for node in operands)
        if not any(isinstance(node, ast.Name) for node in operands):
            raise InputError(f"the comparison of {left!r} with {right!r} names no column. {_SYNTAX_HELP}")
        result = _COMPARISONS[type(operation)](left, right)
        return result.astype("boolean").mask(pd.isna(left) | pd.isna(right))

    def _read_operand(self, node: ast.expr, is_text: bool) -> pd.Series | float | str:
        match node:
            case ast.Name() if is_text:
                cells = self._table.read_strings(self._get_column_name(node))
                return cells.astype("string").mask(cells == "")
            case ast.Name():
                return pd.Series(self._table.read_numbers_or_booleans(self._get_column_name(node), self._missing))
            case ast.Constant(value=str() | int() | float() as value):
                return value
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=ast.Constant(value=int() | float() as number)):
                return -number if isinstance(sign, ast.USub) else number
        raise InputError(f"{ast.unparse(node)!r} is not a column, a number or quoted text. {_SYNTAX_HELP}")

    def _get_column_name(self, node: ast.Name) -> str:
        return self._columns_by_alias.get(node.id, node.id)
