"""`hunch calibrate`: fits corrections to gold, keeps those that help, and chooses `act`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.display import counted
from hunch_duckdb.measure.calibration_fit import GoldRows, fit_correction
from hunch_duckdb.measure.calibration_results import (
    Attempt,
    Calibrated,
    Figures,
    new_calibration,
    read_earlier,
)
from hunch_duckdb.measure.calibration_sample import calibration_sample
from hunch_duckdb.measure.database import MetricsDatabase, from_row
from hunch_duckdb.measure.evaluation import answer_column
from hunch_duckdb.measure.judging import judge_dataset, learned_rows
from hunch_duckdb.measure.plan import known_labels
from hunch_duckdb.measure.preflight import check_gold, only_gold, warn_of_missing_gold, with_stored_answers
from hunch_duckdb.measure.results import ActAdvice
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.calibration import odds_of, row_numbers
from hunch_duckdb.pipeline.checks import calibration_fingerprint, is_current
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.calibration import FOLDS, Calibration, Correction
from hunch_duckdb.spec.questions import Question

FEWEST_ROWS = 30
FEWEST_OF_A_CLASS = 5
MOST_ROWS = 5_000


def calibrate_datasets(
    datasets: Sequence[Dataset],
    run: Run,
    *,
    accuracy: float | None = None,
    question: str | None = None,
    node: str | None = None,
) -> list[Calibrated]:
    """The specs must be loaded uncalibrated. Only rows with gold are asked, and nothing is written."""
    done: list[Calibrated] = []
    calibrations: dict[str, Calibration] = {}
    run = replace(run, as_new_rows=True)
    with MetricsDatabase() as db:
        for dataset in datasets:
            warn_of_missing_gold(dataset)
            gold = only_gold(dataset, run)
            # Upstream comes first, because its corrected labels decide which rows the next judgment sees.
            for name, judgment in dataset.pipeline.project.judgments.items():
                calibrations[name] = read_earlier(judgment)
                asks_it = question is None or question in (*judgment.questions, *judgment.multis)
                if asks_it and node in (None, name) and not judgment.spec.union:
                    done.append(_Calibrator(db, gold, name, calibrations, run).calibrate(accuracy, question))
                    calibrations[name] = done[-1].calibration
    return done


class _Calibrator:
    """One judgment. Its arrays have an entry for each of the dataset's rows with gold."""

    def __init__(
        self, db: MetricsDatabase, gold: Dataset, name: str, calibrations: Mapping[str, Calibration], run: Run
    ) -> None:
        self._db, self._gold, self._name, self._run = db, gold, name, run
        self._earlier, self._above = calibrations[name], {n: c for n, c in calibrations.items() if n != name}
        self._raw = self._judged(None)
        self._judgment = judgment = self._raw[0].project.last
        whole = replace(self._with(None), only=None)
        evaluation = with_stored_answers(whole, run, db)
        evaluation.check_gold(judgment := evaluation.project.last)
        table = evaluation.without(learned_rows(whole.pipeline, judgment, evaluation.batches))
        subjects = (each for each in evaluation.subjects(judgment) if each.type != "metric")
        self._lapsed = {
            question: count for (owner, question), count in evaluation.lapsed.items() if owner == name
        }
        evaluation.warn_of_lapses(judgment)
        positions = pa.array(np.flatnonzero(np.asarray(gold.only)))
        self._samples: dict[str, pa.Table] = {}
        for subject in subjects:
            sample = calibration_sample(db, table, subject)
            self._samples[subject.name] = sample.take(pc.index_in(positions, sample["_n"].combine_chunks()))
        outcomes = [batch.outcomes[name] for batch in self._raw]
        self._numbers = np.concatenate(
            [row_numbers(each.states, each.reached) for each in outcomes if each.states is not None]
        )

    def calibrate(self, accuracy: float | None, only: str | None) -> Calibrated:
        judgment, earlier = self._judgment, self._earlier
        questions = [each for each in judgment.questions.values() if only in (None, each.name, each.multi)]
        attempts: list[Attempt] = []
        tried: dict[int, tuple[Correction, Mask]] = {}
        for question in questions:
            for model in dict.fromkeys(filter(None, (judgment.spec.model, question.escalate))):
                rows, gold = self._gold_rows(question, model)
                attempts.append(
                    Attempt(question.name, model, int(rows.sum()), reason=self._lack(question, rows, gold))
                )
                if not attempts[-1].reason:
                    tried[len(attempts) - 1] = self._fit(question, model, gold, self._numbers[rows]), rows
        refitted = {(each.question, each.model) for each, _ in tried.values()}

        def stays(old: Correction) -> bool:
            """A stale one stays, for lint to report, until its question is fitted again or gone."""
            if is_current(old, judgment):
                return (old.question, old.model) not in refitted
            is_gone = only is None and old.question not in judgment.questions
            return not is_gone and old.question not in dict(refitted)

        kept = list(filter(stays, earlier.corrections))
        for attempt in attempts:
            attempt.kept = any(
                (c.question, c.model) == (attempt.question, attempt.model) and is_current(c, judgment)
                for c in kept
            )
        numbers = [self._numbers[rows] for _, rows in tried.values()]
        fitted = np.concatenate([np.frombuffer(earlier.fitted_bytes if kept else b"", ">u4"), *numbers])
        trial = new_calibration(
            [each for each, _ in tried.values()], np.unique(fitted).astype(">u4").tobytes().hex()
        )
        after = self._judged(trial)
        kept += [
            new
            for n, (each, rows) in tried.items()
            if (new := self._if_it_helps(attempts[n], each, rows, after))
        ]
        order = {name: n for n, name in enumerate(judgment.questions)}
        kept.sort(key=lambda each: order.get(each.question, len(order)))
        result = Calibrated(judgment, new_calibration(kept, trial.fitted_rows if kept else ""), attempts)
        if accuracy:
            result.acts = dict(self._acts(questions, self._judged(result.calibration), accuracy))
        return result

    def _with(self, calibration: Calibration | None) -> Dataset:
        pipeline = self._gold.pipeline
        calibrations = {**self._above, **({self._name: calibration} if calibration else {})}
        project = pipeline.project.calibrated(calibrations).only(self._name)
        return replace(self._gold, pipeline=Pipeline(project, pipeline.store, pipeline.budget))

    def _judged(self, calibration: Calibration | None) -> Sequence[JudgedBatch]:
        dataset = self._with(calibration)
        return self._run.within_cap(
            lambda run: judge_dataset(dataset, run, keep_distribution=True),
            lambda batches: check_gold([batches]),
        )

    def _gold_rows(self, question: Question, model: str) -> tuple[Mask, GoldRows]:
        sample = self._samples[question.name]
        decisions = [batch.outcomes[self._name].decisions[question.name] for batch in self._raw]
        cells = sample["gold"].combine_chunks().fill_null("").dictionary_encode()
        accepts = [_accepts(question, cell) for cell in cells.dictionary.to_pylist()]
        accepted = np.array(accepts, np.bool_).reshape(-1, len(question.labels))[np.asarray(cells.indices)]
        rows = np.concatenate([each.answered_by(model) for each in decisions]) & np.asarray(
            sample["gold"].is_valid()
        )
        rows &= ~accepted.all(axis=1)
        if self._judgment.spec.chain:  # The chain already allows for rows that took the wrong branch.
            rows &= accepted.any(axis=1)
        if rows.sum() > MOST_ROWS:
            rows[np.flatnonzero(rows)[np.argsort(self._numbers[rows], kind="stable")[MOST_ROWS:]]] = False
        odds, labels = (
            np.concatenate(list(map(odds_of, decisions))),
            np.concatenate([d.label for d in decisions]),
        )
        return rows, GoldRows(odds, labels, accepted, sample["fit_weight"].to_numpy()).only(rows)

    def _lack(self, question: Question, rows: Mask, gold: GoldRows) -> str | None:
        random = np.asarray(self._samples[question.name]["is_random"].fill_null(False)) & rows
        if (found := len(np.unique(self._numbers[random]))) < FEWEST_ROWS:
            return (
                f"it needs {FEWEST_ROWS} distinct rows in the answer key or a random audit, and has {found}"
            )
        if question.type == "noul" and (fewer := int(gold.accepted.sum(axis=0).min())) < FEWEST_OF_A_CLASS:
            return f"it needs {FEWEST_OF_A_CLASS} rows each of gold yes and no, and has {fewer} of one"
        return None

    def _fit(self, question: Question, model: str, gold: GoldRows, numbers: np.ndarray) -> Correction:
        return Correction(
            question=question.name,
            model=model,
            fingerprint=calibration_fingerprint(self._judgment, question),
            fit=fit_correction(question, gold),
            folds=tuple(
                fit_correction(question, gold.only(numbers % FOLDS != fold)) for fold in range(FOLDS)
            ),
        )

    def _if_it_helps(
        self, attempt: Attempt, correction: Correction, rows: Mask, after: Sequence[JudgedBatch]
    ) -> Correction | None:
        db, judgment, name = self._db, self._judgment, attempt.question
        sides = {"before": self._raw, "after": after}
        sample = self._samples[name]
        for side, batches in sides.items():
            sample = sample.append_column(f"_{side}", answer_column(batches, judgment, name))
        table = db.table(sample.filter(rows))
        given = {
            "gold": "gold",
            "weight": "weight",
            "labels": known_labels(judgment, judgment.questions[name]),
        }

        def figures(answer: str) -> Figures:
            values = [
                db.rows(each, table, answer, **given) for each in ("calibration_error", "brier", "accuracy")
            ]
            values.append(db.rows("rate", table, f"{answer}.route = 'act'", answer, weight="weight"))
            return Figures(*(row["value"] for [row] in values))

        old, new = attempt.before, attempt.after = figures("_before"), figures("_after")
        [change] = db.rows(
            "compare",
            f"(from {table} where is_random)",
            f"(from {table} where is_random)",
            "_n",
            "_after",
            old_answer="_before",
            **given,
        )
        # A fit to noise seldom lowers the Brier score by a hundredth of itself on rows that it left out.
        is_truer = new.calibration_error < old.calibration_error and new.brier < 0.99 * old.brier
        is_righter = change["improved"] and new.accuracy > old.accuracy
        is_wronger = change["regressed"] and new.accuracy < old.accuracy
        attempt.kept = bool(is_righter or (is_truer and not is_wronger))
        if not attempt.kept:
            attempt.reason = "it would make more labels wrong" if is_truer else "it does not clearly help"
            return None
        measured = {
            f"{statistic}_{side}": round(getattr(each, statistic), 3)
            for statistic in ("calibration_error", "accuracy")
            for side, each in (("before", old), ("after", new))
        }
        return correction.model_copy(update={"measured": {"gold_rows": attempt.rows, **measured}})

    def _acts(
        self, questions: Sequence[Question], batches: Sequence[JudgedBatch], accuracy: float
    ) -> Iterator[tuple[str, ActAdvice]]:
        """A multi has one `act`. It acts when its least sure option does, and its whole set must be right."""
        db, judgment = self._db, self._judgment
        for name in dict.fromkeys(each.multi or each.name for each in questions):
            parts, sample = judgment.multis.get(name) or [judgment.questions[name]], self._samples[name]
            if parts[0].escalate and not parts[0].below:
                reason = "it also decides what is escalated, so first add `below` to its `escalate`"
                yield name, ActAdvice(None, None, None, None, reason, accuracy)
            elif lapsed := sum(self._lapsed.get(each.name, 0) for each in parts):
                reason = f"{counted(lapsed, 'verdict')} lapsed, so first run `hunch review`"
                yield name, ActAdvice(None, None, None, None, reason, accuracy)
            elif sample["gold"].null_count < len(sample):
                answers = {each.option: f"_{n}" for n, each in enumerate(parts)}
                for each in parts:
                    sample = sample.append_column(
                        answers[each.option], answer_column(batches, judgment, each.name)
                    )
                least = f"least({', '.join(f'{each}.p' for each in answers.values())}) as least_p"
                answer, labels = (
                    (answers, None) if parts[0].multi else ("_0", known_labels(judgment, parts[0]))
                )
                table = db.table(sample.filter(sample["weight"].is_valid()))
                graded = db.macros.render("graded", table, answer, "gold", None, "weight", [least], labels)
                # A skipped audit has no gold, and counts as wrong.
                as_answer = "{'label': if(correct, 'right', 'wrong'), 'p': least_p}"
                [row] = db.rows(
                    "act_advice", f"({graded})", as_answer, "'right'", None, "weight", threshold=accuracy
                )
                yield name, from_row(ActAdvice, row, limit=accuracy)


def _accepts(question: Question, gold: str) -> list[bool]:
    """Gold has been read already: it is a label, or several joined by `|`. Its case may differ."""
    accepted = {each.casefold() for each in ([gold] if gold in question.labels else gold.split("|"))}
    return [label.casefold() in accepted for label in question.labels]
