"""A store's size and spend for a terminal."""

from hunch_duckdb.display import counted
from hunch_duckdb.hunch_ai import CarriedOver
from hunch_duckdb.remote.budget import format_dollars
from hunch_duckdb.reporting.text import Lines, table
from hunch_duckdb.store.store import Store
from hunch_duckdb.store.transfer import answers_by_model

_RECENT_RUNS = 10


def as_terminal(store: Store) -> Lines:
    models, ledger = answers_by_model(store).to_pylist(), store.ledger().to_pylist()
    answers = sum(model["answers"] for model in models)
    yield f"{store.path}: {store.path.stat().st_size / 1e6:,.1f} MB, {answers:,} answers"
    rows = [
        [str(m["model"]), f"{m['questions']:,}", f"{m['answers']:,}", str(m["newest"])[:10]] for m in models
    ]
    if rows:
        yield from table(["model", "questions", "answers", "newest"], rows)
    total = format_dollars(sum(entry["dollars"] for entry in ledger))
    yield f"\nSpent {total} on {sum(entry['requests'] for entry in ledger):,} requests"
    rows = [
        [
            f"{entry['started_at']:%Y-%m-%d %H:%M}",
            entry["judgment"],
            entry["model"],
            f"{entry['requests']:,}",
            f"{entry['input_tokens'] + entry['output_tokens']:,}",
            format_dollars(entry["dollars"]) if entry["dollars"] else "-",
        ]
        for entry in ledger[-_RECENT_RUNS:]
    ]
    if rows:
        header = ["started (UTC)", "judgment", "model", "requests", "tokens", "dollars"]
        yield from table(header, rows, text_columns=3)
    if len(ledger) > _RECENT_RUNS:
        yield f"  These are the latest {_RECENT_RUNS} of {len(ledger):,}; the rest are in the `ledger` table."
    if any(entry["input_tokens"] and not entry["dollars"] for entry in ledger):
        yield "Requests without dollars are not in the total: their engine's price was unknown, or 0."
    if unconfirmed := sum(entry["unconfirmed"] for entry in ledger):
        yield f"{unconfirmed:,} requests never reported their usage, and are counted at their worst case."


def carried_over(carried: CarriedOver, store: Store) -> Lines:
    new, rows = counted(carried.new, "new answer"), counted(carried.rows, "row")
    yield f"Imported {new} for {rows} into {store.path}."
    for model, answers in carried.from_chat.items():
        yield f"  {answers:,} are from {model}, whose prompt hunch-ai laid out differently."
    for (judgment, reason), left in carried.left_out.items():
        keys = ", ".join(left.first_keys) + ", …" * (left.rows > len(left.first_keys))
        yield f"{judgment}: {counted(left.rows, 'row')} not carried over, because {reason}."
        yield f"  Questions: {', '.join(left.questions)}. Rows: {keys}"
    if carried.left_out:
        yield "The next run asks for what is missing, and `hunch compile` gives its price."
