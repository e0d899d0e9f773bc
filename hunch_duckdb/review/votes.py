"""What each reviewer has said of a text, and whether they disagree."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.measure.evaluation import EvaluationTable
from hunch_duckdb.measure.recognition import Recogniser
from hunch_duckdb.measure.reviews import DROPPING, load_reviews
from hunch_duckdb.sources.names import fold
from hunch_duckdb.spec.project import Judgment


class Vote(NamedTuple):
    line: int
    question: str
    reviewer: str
    label: str
    """Empty if the verdict drops the row."""
    settles: bool

    def says(self, label: str) -> bool:
        return set(map(fold, self.label.split("|"))) == set(map(fold, label.split("|")))


def load_votes(evaluation: EvaluationTable, judgment: Judgment) -> dict[str, list[Vote]]:
    """The votes on each text in the order of the file, under the hash that the text has today."""
    lines = load_reviews(evaluation.db, judgment)
    if lines is None:
        return {}
    votes = defaultdict(list)
    moved = _moved(evaluation, judgment, lines) if pc.count_distinct(lines["reviewer"]).as_py() > 1 else {}
    for each in lines.to_pylist():
        if each["verdict"] != "skipped":
            label = "" if each["verdict"] in DROPPING else each["label"].strip()
            vote = Vote(each["line"], each["qid"], each["reviewer"], label, each["kind"] == "contested")
            votes[moved.get(each["line"], each["state_hash"])].append(vote)
    return dict(votes)


def _moved(evaluation: EvaluationTable, judgment: Judgment, lines: pa.Table) -> dict[int, str]:
    """Today's hash for the lines that were written before `state`, `redact` or `clip` changed."""
    db, state_hash = evaluation.db, evaluation.state_hash(judgment)
    given = f"(select *, false as orphaned from {db.table(lines)})"
    known = f"select {state_hash} from {evaluation.table} where {state_hash} is not null"
    if not (unmatched := db.query(f"from {given} where state_hash not in ({known})")):
        return {}
    earlier = pa.chunked_array(map(Recogniser(judgment, unmatched).earlier, evaluation.batches), pa.string())
    rows = evaluation.without(np.zeros(evaluation.size, np.bool_), {"_earlier": earlier})
    moved = db.macros.render("_moved_verdicts", rows, given, "_id", state_hash, "_earlier")
    return {each["line"]: each["state_hash"] for each in db.query(f"from {moved} where matched")}


def disagreement(votes: Sequence[Vote], question: str) -> list[Vote]:
    """Each reviewer's last vote since the text was last settled, or none if they agree."""
    standing: dict[str, Vote] = {}
    for vote in (each for each in votes if each.question == question):
        standing = ({} if vote.settles else standing) | {fold(vote.reviewer): vote}
    last = list(standing.values())
    return [] if all(each.says(last[0].label) for each in last) else last
