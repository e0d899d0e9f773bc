"""From a training set to a student's manifest and arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.distill.features import Features
from hunch_duckdb.distill.fitting import Linear, Task, fit
from hunch_duckdb.distill.training_set import Positions, Targets, TrainingSet, Trust
from hunch_duckdb.engines.encoder import Encoder
from hunch_duckdb.engines.student.folder import Head, Kind, Manifest, preparation_of, wording_of
from hunch_duckdb.spec.models import Spec
from hunch_duckdb.spec.prompt import as_text
from hunch_duckdb.spec.questions import Question

_GOLD_OVER_ANSWER = 3


def train(
    spec: Spec, training_set: TrainingSet, rows: Positions, kind: Kind
) -> tuple[Manifest, dict[str, NDArray[Any]]]:
    """`rows` are the positions of the states to learn from."""
    # Questions that are worded alike are one question to every engine.
    distinct: dict[str, Targets] = {}
    for targets in training_set.by_question.values():
        distinct.setdefault(wording_of(targets.question.prompt), targets)
    hints = [hint for targets in distinct.values() for hint in _hints(targets.question)]
    described = pa.table(dict.fromkeys(training_set.states.column_names, hints))
    encoder = Encoder() if kind == "accurate" else None
    features = Features(pa.concat_tables([training_set.states.take(rows), described]), encoder)

    taught = list(distinct.values())
    fitted = _fit_each(features, taught, rows)
    heads = [
        Head(name=targets.question.name, wording=wording, outputs=len(targets.question.labels))
        for wording, targets in distinct.items()
    ]
    arrays = features.arrays([_side_by_side(each) for each in zip(*fitted, strict=True)])
    for number, targets in enumerate(taught):
        arrays[f"learned_{number}"] = np.sort(training_set.hashes[rows[targets.trust[rows] > Trust.NONE]])
    manifest = Manifest(
        student=kind,
        teacher=spec.model,
        encoder=encoder.identity if encoder else None,
        state=spec.state_columns,
        preparation=preparation_of(spec),
        questions=tuple(heads),
    )
    return manifest, arrays


def _fit_each(features: Features, questions: Sequence[Targets], rows: Positions) -> list[list[Linear]]:
    """The matrices hold `rows`, and then each question's hints in turn."""
    hint_labels = np.concatenate([np.arange(len(targets.question.labels)) for targets in questions])
    starts = len(rows) + np.flatnonzero(hint_labels == 0)
    groups: dict[bytes, dict[int, Task]] = {}
    for number, targets in enumerate(questions):
        trust = targets.trust[rows]
        confidence = np.where(trust == Trust.ANSWER, np.maximum(targets.teacher_p[rows], 0.1), 1)
        own = np.minimum(hint_labels, len(targets.question.labels) - 1)
        groups.setdefault(np.minimum(trust, Trust.GOLD).tobytes(), {})[number] = Task(
            np.append(targets.label[rows], own),
            np.append(confidence, np.ones(len(own))),
            starts[number] + np.arange(len(targets.question.labels)),
        )
    fitted: dict[int, list[Linear]] = {}
    for tasks in groups.values():
        trust = questions[next(iter(tasks))].trust[rows]
        known, answers = np.flatnonzero(trust), trust == Trust.ANSWER
        # Gold counts for more only as far as there are answers for it to outweigh.
        gold = 1 + (_GOLD_OVER_ANSWER - 1) * answers.sum() / len(known)
        weights = np.append(np.where(answers, 1, gold), np.ones(len(hint_labels)))
        fitted |= zip(tasks, fit(features.matrices, known, weights, list(tasks.values())), strict=True)
    return [fitted[number] for number in range(len(questions))]


def _side_by_side(models: Sequence[Linear]) -> Linear:
    return Linear(*(np.hstack(parts) for parts in zip(*models, strict=True)))


def _hints(question: Question) -> list[str]:
    """The question's own words, as one more example of each label. They matter most for rare answers."""
    described = [as_text(each) if each else "" for each in question.prompt.descriptions]
    if question.type == "noul":
        return [f"{as_text(question.prompt.instructions)} {described[0]}", described[1]]
    if question.type == "score":
        return described
    return [
        f"{label.replace('_', ' ')} {text}" for label, text in zip(question.labels, described, strict=True)
    ]
