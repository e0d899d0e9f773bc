"""How many of a question's rows are acted on, escalated, or answered with `none_of_these`."""

from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.plan import Subject, askers_of
from hunch_duckdb.measure.results import Act, Escalated, NoneOfThese, QuestionResult, Share
from hunch_duckdb.spec.models import NONE_OPTION
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.quoting import literal


def add_counts(
    result: QuestionResult, db: MetricsDatabase, table: str, judgment: Judgment, subject: Subject
) -> None:
    """Shares are weighted like every statistic, and counts are not. A multi's options have their own."""
    if (question := judgment.questions.get(subject.name)) is None:
        return
    # --model can put one engine on both sides, and then the answers do not say which side gave them.
    is_apart = all(question.escalate != each.spec.model for each in askers_of(judgment))
    second, has_none = question.escalate if is_apart else None, NONE_OPTION in question.labels
    if not (question.act or second or has_none):
        return
    groups = [f"({subject.arguments['answer']}).engine as engine"] if second else None
    escalated = f"_group.g1 = {literal(second)}" if second else "false"
    graded = db.macros.render("_graded", table, **subject.arguments, group_by_columns=groups)
    [row] = db.query(f"""
        select
            coalesce(sum(copies), 0) as answered,
            sum(if(route = 'act', weight, 0)) / nullif(sum(weight), 0) as automated,
            coalesce(sum(copies) filter (label = '{NONE_OPTION}'), 0) as nones,
            sum(if(label = '{NONE_OPTION}', weight, 0)) / nullif(sum(weight), 0) as none_share,
            coalesce(sum(copies) filter ({escalated}), 0) as escalated,
            coalesce(sum(copies) filter ({escalated} and route = 'act'), 0) as acted_on,
            coalesce(sum(copies) filter ({escalated} and correct is not null), 0) as with_gold,
            coalesce(sum(copies) filter ({escalated} and correct), 0) as correct
        from ({db.aggregate(graded)}) where label is not null
    """)
    if act := question.act:
        threshold = act[0] if len(set(act)) == 1 else dict(zip(question.labels, act, strict=True))
        result.act = Act(threshold, row["automated"])
        if isinstance(acting := result.statistics.get("act_accuracy"), Share) and acting.value is not None:
            result.act.judged, result.act.wrong = acting.rows, 1 - acting.value
    if second:
        counts = (row[name] for name in ("escalated", "answered", "acted_on", "with_gold", "correct"))
        result.escalated = Escalated(second, *counts)
    if has_none:
        result.none_of_these = NoneOfThese(row["nones"], row["none_share"])
