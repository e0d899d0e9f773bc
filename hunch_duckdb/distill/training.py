"""From a training set to a student's manifest and arrays."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.distill.features import Features
from hunch_duckdb.distill.fitting import Fitted, Linear, Task, fit
from hunch_duckdb.distill.training_set import NO_ROWS, Numbers, Positions, Targets, TrainingSet, Trust
from hunch_duckdb.engines.encoder import Encoder, Vectors
from hunch_duckdb.engines.flan_t5 import FlanT5
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.engines.student import Student
from hunch_duckdb.engines.student.folder import Backbone, Head, Kind, Manifest, preparation_of, wording_of
from hunch_duckdb.engines.student.linear import LinearModel, exact_inner
from hunch_duckdb.pipeline.decisions import decide
from hunch_duckdb.spec.models import DEFAULT_MODEL
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import as_text
from hunch_duckdb.spec.questions import Question

_GOLD_OVER_ANSWER = 3
_PROBE_SHRINKAGE = 50
"""How much more a probe is regularized than the other regression. Chosen on 200 training rows a task."""
_BATCH = 2048


class Trained(NamedTuple):
    manifest: Manifest
    arrays: dict[str, NDArray[Any]]
    rows: Positions
    loss: float
    """The questions' mean log loss on rows that it did not train on, which compares one kind with another."""


class Predictions(NamedTuple):
    """Each has a row for each question and a column for each state."""

    label: Positions
    p: Numbers
    margin: Numbers
    """How far the likeliest label is ahead of the next."""


class _CachingEncoder(Encoder):
    def __init__(self) -> None:
        super().__init__()
        self._vectors: dict[str, Vectors] = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, super().embed(new), strict=True))
        return np.array([self._vectors[text] for text in texts])


class Trainer:
    """Trains any number of students for one judgment. Each text goes through MiniLM once."""

    def __init__(self, judgment: Judgment, training_set: TrainingSet) -> None:
        self.judgment, self.training_set = judgment, training_set
        self._encoder = _CachingEncoder()

    @cached_property
    def _backbone(self) -> FlanT5:
        model = self.judgment.spec.model
        return FlanT5.open(model if engine_class(model) is FlanT5 else DEFAULT_MODEL, self.judgment.base)

    def train(self, kind: Kind, rows: Positions, validation: Positions = NO_ROWS) -> Trained:
        """Learn from the states at `rows`. Any at `validation` serve only to calibrate p."""
        training_set, spec = self.training_set, self.judgment.spec
        # Questions that are worded alike are one question to every engine.
        distinct: dict[str, Targets] = {}
        for targets in training_set.by_question.values():
            distinct.setdefault(wording_of(targets.question.prompt), targets)
        hints = [hint for targets in distinct.values() for hint in _hints(targets.question)]
        described = pa.table(dict.fromkeys(training_set.states.column_names, hints))
        encoder, read = None if kind == "fast" else self._encoder, np.concatenate([rows, validation])
        states = pa.concat_tables([training_set.states.take(read), described])
        features, taught = Features(states, encoder), list(distinct.values())
        probes = [_Probe(self._backbone, states, each.question) for each in taught] if kind == "probe" else []
        fitted = _fit_each(features, probes, taught, read, len(rows))
        heads = [
            Head(name=targets.question.name, wording=wording, outputs=len(targets.question.labels))
            for wording, targets in distinct.items()
        ]
        models = [_side_by_side(each) for each in zip(*(each.models for each in fitted), strict=True)]
        arrays, backbone = features.arrays(models[: len(features.matrices)]), None
        if probes:
            probe = _side_by_side(
                [each.unscaled(fit.models[-1]) for each, fit in zip(probes, fitted, strict=True)]
            )
            weights = np.ascontiguousarray(probe.weights.T, np.float32)
            arrays |= {"probe": weights, "probe_bias": probe.bias, "probe_slope": probe.slope}
            backbone = Backbone(model=self._backbone.model, identity=self._backbone.features_identity)
        for number, targets in enumerate(taught):
            learned = rows[targets.trust[rows] > Trust.NONE]
            arrays[f"learned_{number}"] = np.sort(training_set.keys.high[learned])
        manifest = Manifest(
            student=kind,
            teacher=spec.model,
            encoder=encoder.identity if encoder else None,
            state=spec.state_columns,
            preparation=preparation_of(spec),
            questions=tuple(heads),
            backbone=backbone,
        )
        return Trained(manifest, arrays, rows, float(np.mean([each.loss for each in fitted])))

    def student(self, trained: Trained, *, exact: bool = True, cached: bool = True) -> Student:
        """Without `exact` it is several times quicker, and its last digits depend on the batch."""
        backbone = self._backbone if trained.manifest.backbone else None
        encoder, inner = self._encoder if cached else None, exact_inner if exact else np.inner
        return Student("", LinearModel(trained.manifest, trained.arrays, backbone, encoder, inner))

    def predict(self, student: Student, states: Positions | pa.Table) -> Predictions:
        table = states if isinstance(states, pa.Table) else self.training_set.states.take(states)
        questions = list(self.judgment.questions.values())
        label, (p, margin) = (
            np.empty((len(questions), len(table)), np.intp),
            np.empty((2, len(questions), len(table))),
        )
        for start in range(0, len(table), _BATCH):
            here = slice(start, start + _BATCH)
            answers = student.answer(table[here], [question.prompt for question in questions])
            for n, (question, values) in enumerate(zip(questions, answers, strict=True)):
                found = decide(question, "", values, {}, keep_distribution=True, path_p=None)
                assert found.distribution is not None
                second, best = np.partition(found.distribution, -2, axis=1)[:, -2:].T
                label[n, here], p[n, here], margin[n, here] = found.label, found.p, best - second
        return Predictions(label, p, margin)

    def rows_a_second(self, trained: Trained) -> float:
        """Batches grow until one takes long enough to time. A small set repeats its rows."""
        student = self.student(trained, cached=False)
        self.predict(student, np.arange(1))  # This loads its models.
        for size in (16, 128, _BATCH):
            started = time.perf_counter()
            self.predict(student, np.arange(size) % len(self.training_set))
            if (seconds := time.perf_counter() - started) > 0.1:
                break
        return size / seconds


class _Probe:
    """One question's hidden states, standardized so that one strength of regularization suits them all."""

    def __init__(self, backbone: FlanT5, states: pa.Table, question: Question) -> None:
        [hidden] = backbone.hidden_states(states, [question.prompt])
        self._mean = hidden.mean(axis=0)
        self._scale = (hidden.std(axis=0) + 1e-6) * (hidden.shape[1] * _PROBE_SHRINKAGE) ** 0.5
        self.matrix = (hidden - self._mean) / self._scale

    def unscaled(self, model: Linear) -> Linear:
        """The same model, for hidden states as the backbone gives them."""
        weights = model.weights / self._scale[:, None]
        return Linear(weights, model.bias - self._mean @ weights, model.slope)


def _fit_each(
    features: Features, probes: Sequence["_Probe"], questions: Sequence[Targets], rows: Positions, size: int
) -> list[Fitted]:
    """The matrices hold `rows`, and then each question's hints in turn. Rows past `size` only calibrate."""
    hint_labels = np.concatenate([np.arange(len(targets.question.labels)) for targets in questions])
    starts = len(rows) + np.flatnonzero(hint_labels == 0)
    groups: dict[object, dict[int, Task]] = {}
    for number, targets in enumerate(questions):
        trust = targets.trust[rows]
        confidence = np.where(trust == Trust.ANSWER, np.maximum(targets.teacher_p[rows], 0.1), 1)
        own = np.minimum(hint_labels, len(targets.question.labels) - 1)
        # Questions that learn from the same rows are solved together, unless each has a matrix of its own.
        groups.setdefault(number if probes else np.minimum(trust, Trust.GOLD).tobytes(), {})[number] = Task(
            np.append(targets.label[rows], own),
            np.append(confidence, np.ones(len(own))),
            starts[number] + np.arange(len(targets.question.labels)),
        )
    fitted: dict[int, Fitted] = {}
    for tasks in groups.values():
        first = next(iter(tasks))
        trust, matrices = (
            questions[first].trust[rows],
            [*features.matrices, *(each.matrix for each in probes[first : first + 1])],
        )
        known, answers = np.flatnonzero(trust), trust == Trust.ANSWER
        # Gold counts for more only as far as there are answers for it to outweigh.
        gold = 1 + (_GOLD_OVER_ANSWER - 1) * answers.sum() / len(known)
        weights = np.append(np.where(answers, 1, gold), np.ones(len(hint_labels)))
        found = fit(matrices, known[known < size], known[known >= size], weights, list(tasks.values()))
        fitted |= zip(tasks, found, strict=True)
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
