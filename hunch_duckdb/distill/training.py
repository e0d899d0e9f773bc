"""From a training set to a student's manifest and arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.distill.features import Features
from hunch_duckdb.distill.fitting import Fitted, Linear, Task, fit
from hunch_duckdb.distill.training_set import Positions, Targets, TrainingSet, Trust
from hunch_duckdb.engines.encoder import Encoder
from hunch_duckdb.engines.flan_t5 import FlanT5
from hunch_duckdb.engines.student.folder import Backbone, Head, Kind, Manifest, preparation_of, wording_of
from hunch_duckdb.spec.models import Spec
from hunch_duckdb.spec.prompt import as_text
from hunch_duckdb.spec.questions import Question

_GOLD_OVER_ANSWER = 3
_PROBE_SHRINKAGE = 50
"""How much more a probe is regularized than the other regression. Chosen on 200 training rows a task."""


class Trained(NamedTuple):
    manifest: Manifest
    arrays: dict[str, NDArray[Any]]
    rows: Positions
    loss: float
    """The questions' mean log loss under cross-validation, which compares one kind with another."""


def train(spec: Spec, training_set: TrainingSet, rows: Positions, kind: Kind, backbone: FlanT5) -> Trained:
    """`rows` are the positions of the states to learn from."""
    # Questions that are worded alike are one question to every engine.
    distinct: dict[str, Targets] = {}
    for targets in training_set.by_question.values():
        distinct.setdefault(wording_of(targets.question.prompt), targets)
    hints = [hint for targets in distinct.values() for hint in _hints(targets.question)]
    described = pa.table(dict.fromkeys(training_set.states.column_names, hints))
    encoder = None if kind == "fast" else Encoder()
    states = pa.concat_tables([training_set.states.take(rows), described])
    features, taught = Features(states, encoder), list(distinct.values())
    probes = [_Probe(backbone, states, each.question) for each in taught] if kind == "probe" else []
    fitted = _fit_each(features, probes, taught, rows)
    heads = [
        Head(name=targets.question.name, wording=wording, outputs=len(targets.question.labels))
        for wording, targets in distinct.items()
    ]
    models = [_side_by_side(each) for each in zip(*(each.models for each in fitted), strict=True)]
    arrays = features.arrays(models[: len(features.matrices)])
    if probes:
        probe = _side_by_side(
            [each.unscaled(fit.models[-1]) for each, fit in zip(probes, fitted, strict=True)]
        )
        weights = np.ascontiguousarray(probe.weights.T, np.float32)
        arrays |= {"probe": weights, "probe_bias": probe.bias, "probe_slope": probe.slope}
    for number, targets in enumerate(taught):
        arrays[f"learned_{number}"] = np.sort(training_set.hashes[rows[targets.trust[rows] > Trust.NONE]])
    manifest = Manifest(
        student=kind,
        teacher=spec.model,
        encoder=encoder.identity if encoder else None,
        state=spec.state_columns,
        preparation=preparation_of(spec),
        questions=tuple(heads),
        backbone=Backbone(model=backbone.model, identity=backbone.features_identity) if probes else None,
    )
    return Trained(manifest, arrays, rows, float(np.mean([each.loss for each in fitted])))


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
    features: Features, probes: Sequence["_Probe"], questions: Sequence[Targets], rows: Positions
) -> list[Fitted]:
    """The matrices hold `rows`, and then each question's hints in turn."""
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
        fitted |= zip(tasks, fit(matrices, known, weights, list(tasks.values())), strict=True)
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
