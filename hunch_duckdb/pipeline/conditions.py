"""A judgment's `where`, run on a private DuckDB: whether it holds, and how likely it is to."""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.compat import shared_duckdb
from hunch_duckdb.errors import RowError
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.redaction.excerpt import safe_excerpt
from hunch_duckdb.spec.numbers import is_empty, written_number
from hunch_duckdb.spec.project import ROW_NUMBER, Judgment
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.spec.quoting import literal
from hunch_duckdb.store.index import Values

_FEW_VALUES = 1024
_SHORT_BYTES = 200
_CELLS_AT_ONCE = 1 << 22
_UNKNOWN = -1

Truth = NDArray[np.int8]
"""1, 0, or `_UNKNOWN` where a rule hangs on a cell that cannot be read as a number."""


class Conditions:
    def __init__(self) -> None:
        self._tables: dict[tuple[Judgment, bool], _TruthTable] = {}

    def holds(self, judgment: Judgment, judged: JudgedBatch) -> Mask:
        table = self._table(judgment, chained=False)
        truth = table.of(table.inputs(judged), judged.size)[:, 0]
        if truth.min(initial=0) == _UNKNOWN:
            above = judged.outcomes[judgment.upstream[0].name] if judgment.upstream else None
            eligible = above.reached & ~above.blocked if above else judged.has_input
            if (rows := np.flatnonzero((truth == _UNKNOWN) & eligible)).size:
                raise self._unreadable(judgment, judged, int(rows[0]))
        return truth > 0

    def _unreadable(self, judgment: Judgment, judged: JudgedBatch, row: int) -> RowError:
        assert judgment.where
        sql = f"select {written_number('$1')} is null and not {is_empty('$1')}"
        cells = {name: judged.input(judgment, name)[row].as_py() or "" for name in judgment.where.numbers}
        with shared_duckdb.get().cursor() as cursor:
            name = next(n for n, cell in cells.items() if cursor.execute(sql, [cell]).fetchall()[0][0])
        # SQL passes no key, so there a row is named by the start of its state.
        key = judged.inputs.get(judgment.key or ROW_NUMBER)
        label = key if key is not None else judged.input(judgment, judgment.spec.state_columns[0])
        named = safe_excerpt(label[row].as_py() or "", 60, judgment.spec.redact)
        value = safe_excerpt(cells[name], 60, judgment.spec.redact)
        return RowError(
            f'{judgment.name}: `where` compares {name} as a number, but row "{named}" has "{value}" there, '
            "which is no number or has two readings. Its batch was not asked. Write it like 1250 or 1.25, "
            f"leave it empty, or rule it out, as in `{name} != 'n/a' and ...`."
        )

    def probability(self, judgment: Judgment, judged: JudgedBatch, rows: Mask) -> Values:
        """The chance that every chained rule holds, summed over each way that the answers could be."""
        table = self._table(judgment, chained=True)
        inputs, probability = table.inputs(judged), np.zeros(judged.size)
        answers = (judged.outcomes[owner].decisions[name] for owner, name in judgment.chained_answers)
        odds = [each.distribution for each in answers if each.distribution is not None]
        wanted, step = np.flatnonzero(rows), max(1, _CELLS_AT_ONCE // table.ways)
        for chunk in (wanted[start : start + step] for start in range(0, len(wanted), step)):
            joint = reduce(_each_with_each, (each[chunk] for each in odds), np.ones((len(chunk), 1)))
            truth = table.of([column.take(chunk) for column in inputs], len(chunk))
            probability[chunk] = np.einsum("rw,rw->r", joint, truth > 0)
        return np.fmin(probability, 1)

    def _table(self, judgment: Judgment, *, chained: bool) -> "_TruthTable":
        if (judgment, chained) not in self._tables:
            hops, varied = (judgment.chained_hops, judgment.chained_answers) if chained else ([judgment], {})
            self._tables[judgment, chained] = _TruthTable(hops, varied)
        return self._tables[judgment, chained]


def _each_with_each(left: Values, right: Values) -> Values:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


class _TruthTable:
    """Whether some rules all hold, for each row and each way that the `varied` answers could be."""

    def __init__(self, hops: Sequence[Judgment], varied: Mapping[tuple[str, str], Question]) -> None:
        self._aliases = {answer: f"q{n}" for n, answer in enumerate(varied)}
        self._reads: dict[tuple[Judgment, str], str] = {}
        self._known: dict[tuple[str | None, ...], Truth] = {}
        self.ways = math.prod(len(question.labels) for question in varied.values())
        rules = (
            " and ".join(hop.where.sql(partial(self._column, hop), quick=quick) for hop in hops if hop.where)
            for quick in (True, False)
        )
        tables, order = ["batch"], ["row"]
        for alias, question in zip(self._aliases.values(), varied.values(), strict=True):
            labels = ", ".join(f"({n}, {literal(label)})" for n, label in enumerate(question.labels))
            tables.append(f"(values {labels}) as {alias}(position, label)")
            order.append(f"{alias}.position")
        rows = f"from {', '.join(tables)}" + (f" order by {', '.join(order)}" if varied else "")
        self._queries = [f"select coalesce(({each})::tinyint, {_UNKNOWN}) {rows}" for each in rules]

    def _column(self, hop: Judgment, name: str) -> str:
        answer = hop.inherited_columns.get(name)
        if self._aliases and answer and answer.field in ("label", "options"):
            varied = [
                (question, alias)
                for question in answer.questions
                if (alias := self._aliases.get((answer.judgment, question.name)))
            ]
            if answer.field == "label":
                return f"{varied[0][1]}.label"
            options = (
                f"case when {alias}.label = 'yes' then {literal(question.option)} end"
                for question, alias in varied
            )
            return f"concat_ws('|', {', '.join(options)})"
        return self._reads.setdefault((hop, name), f"c{len(self._reads)}")

    def inputs(self, judged: JudgedBatch) -> list[pa.Array]:
        return [judged.input(hop, name) for hop, name in self._reads]

    def of(self, columns: Sequence[pa.Array], size: int) -> Truth:
        """Rules mostly read labels, so DuckDB is asked about each combination of values only once."""
        distinct = _few_distinct(columns, size)
        if distinct is None:
            return self._evaluate(columns, size)
        values, codes = distinct
        known = self._known = self._known if len(self._known) < _FEW_VALUES else {}
        if new := [each for each in values if each not in known]:
            arrays = [pa.array(column, pa.string()) for column in zip(*new, strict=True)]
            known.update(zip(new, self._evaluate(arrays, len(new)), strict=True))
        return np.array([known[each] for each in values]).take(codes, axis=0)

    def _evaluate(self, columns: Sequence[pa.Array], size: int) -> Truth:
        batch = dict(zip(self._reads.values(), columns, strict=True)) | {"row": np.arange(size)}
        with shared_duckdb.get().cursor() as cursor:
            cursor.register("batch", pa.table(batch))
            # The quick query settles most batches. The full one runs only if that leaves a row unknown.
            for sql in self._queries:
                truth = np.array(cursor.sql(sql).to_arrow_table().column(0), np.int8)
                if truth.min(initial=0) != _UNKNOWN:
                    break
        return truth.reshape(size, self.ways)


def _few_distinct(
    columns: Sequence[pa.Array], size: int
) -> tuple[list[tuple[str | None, ...]], NDArray[np.intp]] | None:
    """The distinct rows and each row's position among them, unless they are many or long."""
    if not size or any(column.nbytes > _SHORT_BYTES * size for column in columns):
        return None
    if size == 1:
        return [tuple(column[0].as_py() for column in columns)], np.zeros(1, np.intp)
    encoded = [column.dictionary_encode(null_encoding="encode") for column in columns]
    if math.prod(len(column.dictionary) for column in encoded) > _FEW_VALUES:
        return None
    combined = np.zeros(size, np.int16)
    for column in encoded:
        combined = combined * len(column.dictionary) + column.indices.to_numpy().astype(np.int16)
    _, first, codes = np.unique(combined, return_index=True, return_inverse=True)
    return [tuple(column[row].as_py() for column in columns) for row in first.tolist()], codes
