"""The answers to `hunch ask` for a terminal."""

import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.datasets.dataset import JudgedBatches
from hunch_duckdb.display import one_line
from hunch_duckdb.reporting.text import Lines, table

_LEAST_CERTAIN = 5


def collect_answers(results: JudgedBatches) -> pa.Table:
    """Each answer with its row's key and the start of its text."""
    tables = []
    for dataset, judged in results:
        judgment = dataset.pipeline.project.last
        [answers] = judged.answers().flatten()
        text = pc.binary_join_element_wise(*judged.states(judgment).flatten(), " | ")
        rows = pa.Table.from_struct_array(answers).append_column("key", judged.inputs[dataset.key])
        start = pc.utf8_slice_codeunits(text, 0, 200)
        tables.append(rows.append_column("text", start).filter(judged.has_input))
    return pa.concat_tables(tables)


def as_terminal(answers: pa.Table, act: float) -> Lines:
    sure = answers.append_column("sure", pc.equal(answers["route"], "act"))
    counts = sure.group_by("label").aggregate([("p", "count"), ("sure", "sum")])
    split = (
        [
            one_line(r["label"], 40),
            f"{r['p_count']:,}",
            f"{r['p_count'] / len(answers):.0%}",
            f"{r['sure_sum']:,}",
        ]
        for r in counts.sort_by([("p_count", "descending")]).to_pylist()
    )
    least = (
        [one_line(r["key"], 10), one_line(r["label"], 14), f"{r['p']:.2f}", one_line(r["text"], 44)]
        for r in answers.take(pc.sort_indices(answers["p"])[:_LEAST_CERTAIN]).to_pylist()
    )
    yield from ("", *table(["answer", "rows", "share", f"p ≥ {act}"], split))
    yield from ("\nLeast certain:", *table(["row", "answer", "p", "text"], least, text_columns=4))
