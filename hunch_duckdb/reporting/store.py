"""A store's size and spend for a terminal."""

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
