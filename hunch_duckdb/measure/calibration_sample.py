"""Which rows with gold a calibration may use, and how much each counts."""

import pyarrow as pa

from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.plan import Subject


def calibration_sample(db: MetricsDatabase, table: str, subject: Subject) -> pa.Table:
    """Gives `_n`, `gold`, `is_random`, `fit_weight` and `weight`.

    Rows in the answer key and audits are random draws. A row that was reviewed because its p was low still
    shows how often such a p is right, so it is fitted to. But to measure, it only shares the `weight` of the
    random rows in the same range of p. A row that was reviewed for any other reason is left out. A skipped
    audit has a weight but no gold.

    The key's mistakes are mostly found where the model disputes them, which flatters the model. So an audit
    that overturns a key on which they agree stands for all the like rows that nobody has looked at.
    """
    review = subject.review or "null::struct(kind text)"
    table, _ = subject.on_sample(db.macros, table)
    drawing = (
        ["_is_drawn as is_drawn", "_spread as spread"]
        if subject.sampling
        else ["true as is_drawn", "1 as spread"]
    )
    carried = ["_n", *drawing, f"lower(({review}).kind) as kind"]
    reviewed = db.macros.render("graded", table, **subject.arguments, group_by_columns=carried)
    keyed = {**subject.arguments, "gold": subject.answer_key}
    on_key = db.macros.render("graded", table, **keyed, group_by_columns="_n")
    return db.con.sql(f"""
        with asked as (
            select
                reviewed.*,
                coalesce(reviewed.p_yes, reviewed.p) as stated,
                reviewed.status = 'graded' and reviewed.weight > 0 as has_gold,
                coalesce(kind = 'audit', false) as is_audit,
                has_gold and is_drawn as is_random,
                on_key.gold is null and kind = 'skipped' as is_skipped,
                has_gold and not is_random and kind = 'uncertain' as is_uncertain,
                has_gold and coalesce(on_key.correct, false) as agrees,
                agrees and not reviewed.correct as overturned
            from ({reviewed}) as reviewed inner join ({on_key}) as on_key using (_n)
            where reviewed.status <> 'not_asked'
        ),
        sized as (
            select
                *,
                avg(overturned::integer) filter (agrees) over () as seen,
                greatest(seen, avg(overturned::integer) filter (agrees and is_audit) over ()) as likely,
                stated between min(stated) filter (is_uncertain) over ()
                    and max(stated) filter (is_uncertain) over () as in_range
            from asked
        ),
        used as (
            select *, weight * spread * case
                when overturned then likely / seen when agrees then (1 - likely) / (1 - seen) else 1
            end as fit_weight
            from sized
            where is_random or is_uncertain or is_skipped
        )
        select _n, if(is_skipped, null, gold) as gold, is_random, fit_weight, fit_weight * if(
            in_range, sum(if(is_random, fit_weight, 0)) over band / sum(fit_weight) over band, 1
        ) as weight
        from used
        where fit_weight > 0
        window band as (partition by in_range)
        order by _n
    """).to_arrow_table()
