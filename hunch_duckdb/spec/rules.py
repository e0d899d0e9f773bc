"""Python-style conditions, compiled to SQL and never run as Python."""

import ast
import math
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import pairwise

from hunch_duckdb.spec.numbers import is_ambiguous, is_empty, plain_number, written_number
from hunch_duckdb.spec.quoting import identifier, literal

Constant = str | int | float | bool | None

_OPERATORS = {ast.Eq: "=", ast.NotEq: "<>", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_FALSE = r"|no|n|false|f|-?0+(\.0*)?"
_ALLOWED = "A rule has names, constants, comparisons, in, not in, and, or, not."


class Rule:
    """`types` gives the question type or field of each answer's name. Raises ValueError for a bad rule."""

    def __init__(self, text: str, types: Mapping[str, str]) -> None:
        self.text, self._types = text, types
        try:
            self._tree = ast.parse(f"(\n{text}\n)", mode="eval").body
            compiler = _Compiler(identifier, types)
            compiler.condition(self._tree)
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise ValueError(
                f"cannot be read. Write it like `team == 'billing' and n > 2`. {_ALLOWED}"
            ) from error
        self.columns = tuple(compiler.columns)
        """The names it reads, as written."""
        self.numbers = tuple(compiler.numbers)
        """The source's columns that it reads as numbers."""
        self.comparisons = tuple(compiler.comparisons)
        """Each (name, constant) that it tests for equality, so that a misspelt label can be caught."""
        self.options_tested = {
            n: set(each) for n, each in compiler.options.items() if len(each) == compiler.columns[n]
        }
        """For each multi that it reads only as `'option' in name`, those options."""

    def sql(self, column: Callable[[str], str] = identifier, *, quick: bool = False) -> str:
        """The SQL condition. It is NULL only where it depends on a cell that cannot be read as a number.

        `column` gives the SQL for each name. `quick` is faster to plan, and reads only plain numbers.
        """
        return _Compiler(column, self._types, quick=quick).condition(self._tree)


def _constant(node: ast.expr) -> Constant:
    negated = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd)
    inner = node.operand if isinstance(node, ast.UnaryOp) and negated else node
    if isinstance(inner, ast.Constant) and isinstance(inner.value, int | float if negated else Constant):
        value: Constant = ast.literal_eval(node)
        if not isinstance(value, float) or math.isfinite(value):
            return value
    raise ValueError(f"`{ast.unparse(node)}` is not allowed. {_ALLOWED}")


class _Compiler:
    def __init__(
        self, column: Callable[[str], str], types: Mapping[str, str], *, quick: bool = False
    ) -> None:
        self.column, self.types, self.quick = column, types, quick
        self.numbers: dict[str, None] = {}
        self.columns: Counter[str] = Counter()
        self.options: dict[str, list[Constant]] = {}
        self.comparisons: list[tuple[str, Constant]] = []

    def condition(self, node: ast.expr) -> str:
        if isinstance(node, ast.BoolOp):
            joiner = " and " if isinstance(node.op, ast.And) else " or "
            return f"({joiner.join(map(self.condition, node.values))})"
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return f"(not {self.condition(node.operand)})"
        if isinstance(node, ast.Compare):
            links = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
            return f"({' and '.join(self.compare(left, op, right) for (left, right), op in links)})"
        if isinstance(node, ast.Name):
            return f"(not regexp_full_match(lower(trim({self.text(node)})), '{_FALSE}'))"
        return "true" if _constant(node) else "false"

    def compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> str:
        if isinstance(op, ast.In | ast.NotIn):
            return self.membership(left, right, negated=isinstance(op, ast.NotIn))
        if type(op) not in _OPERATORS:
            raise ValueError("use == or != instead of `is`.")
        sign = _OPERATORS[type(op)]
        names = [side for side in (left, right) if isinstance(side, ast.Name)]
        constants = [_constant(side) for side in (left, right) if not isinstance(side, ast.Name)]
        if any(isinstance(value, bool) for value in constants):
            return f"({self.condition(left)} {sign} {self.condition(right)})"
        if sign in ("=", "<>"):
            self.comparisons += [(name.id, value) for name in names for value in constants]
        as_text = f"{self.text(left)} {sign} {self.text(right)}"
        numeric = any(isinstance(value, int | float) for value in constants)
        if not numeric and (constants or sign in ("=", "<>")):
            return f"({as_text})"
        numbers = self.number(left), self.number(right)
        cells = [name for name in names if name.id not in self.types]
        self.numbers |= dict.fromkeys(name.id for name in cells)
        # An answer such as `none_of_these` is no mistake in the source, so it is merely false.
        empty = [is_empty(self.text(n)) if n in cells else f"{self.number(n)} is null" for n in names]
        otherwise = f"if({' or '.join(empty)}, false, null)" if cells else "false"
        if not numeric:
            # Two columns that hold no numbers, such as dates, are compared as text.
            texts = [self.text(name) for name in names]
            no_numbers = [f"{n} is null" for n in numbers] + [f"not {is_ambiguous(t)}" for t in texts]
            if self.quick and cells:
                no_numbers = ["false"]
            filled = " and ".join(f"{text} <> ''" for text in texts)
            otherwise = f"if({' and '.join(no_numbers)}, {filled} and {as_text}, {otherwise})"
        return f"coalesce({numbers[0]} {sign} {numbers[1]}, {otherwise})"

    def membership(self, item: ast.expr, within: ast.expr, *, negated: bool) -> str:
        if isinstance(within, ast.List | ast.Tuple | ast.Set):
            tests = [self.compare(item, ast.NotEq() if negated else ast.Eq(), each) for each in within.elts]
            return f"({(' and ' if negated else ' or ').join(tests) or str(negated)})"
        if not isinstance(within, ast.Name):
            raise ValueError(f"`in` takes a list or a column. Write [{ast.unparse(within)}].")
        needle, haystack = self.text(item), self.text(within)
        if self.types.get(within.id) == "multi":
            haystack = f"string_split({haystack}, '|')"
            if not isinstance(item, ast.Name):
                self.comparisons.append((within.id, _constant(item)))
                self.options.setdefault(within.id, []).append(_constant(item))
        return f"({'not ' if negated else ''}contains({haystack}, {needle}))"

    def text(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            self.columns[node.id] += 1
            return f"coalesce(cast({self.column(node.id)} as varchar), '')"
        value = _constant(node)
        return literal("" if value is None else value)

    def number(self, node: ast.expr) -> str:
        text = self.text(node)
        if isinstance(node, ast.Name) and self.types.get(node.id) == "score":
            text = f"split_part({text}, ':', 1)"
        is_cell = isinstance(node, ast.Name) and node.id not in self.types
        return written_number(text) if is_cell and not self.quick else plain_number(text)
