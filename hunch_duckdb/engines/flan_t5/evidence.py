"""What three models make of each row. `scaling.py` turns that into probabilities.

Flan-T5 reads the row and the question. MiniLM says how much the row resembles each option, which also
shortlists among many. Unless a yes/no question compares columns, DeBERTa says if the text entails it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from hunch_duckdb.engines.encoder import Vectors
from hunch_duckdb.engines.flan_t5 import wording
from hunch_duckdb.engines.flan_t5.checkpoint import Checkpoint
from hunch_duckdb.engines.flan_t5.model import Model
from hunch_duckdb.engines.minilm import MiniLM
from hunch_duckdb.engines.minilm.phrases import Reading
from hunch_duckdb.process import ForkSafeLock
from hunch_duckdb.spec.prompt import Prompt
from hunch_duckdb.spec.suggestions import is_catch_all

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Tokens = list[int]

SHORTLIST = 5
_WINDOW, _OVERLAP = 320, 32
"""A longer row is read in windows of this many tokens."""
_T5_END = 1
_DEBERTA_START, _DEBERTA_END = 1, 2
_HYPOTHESIS_TOKENS = 160
_NO_CONTENT = "N/A"
_LEAST_ENGLISH = 0.01
"""Among over a hundred languages, even a few words of English get more probability than this."""


@dataclass(frozen=True)
class Evidence:
    """One question's, for a batch of rows."""

    logits: Numbers
    """Flan-T5's log odds of yes, or else its log probability of each label. NaN if not shortlisted."""
    lean: float
    """Its log odds of yes for a row with no content, which is the question's own bias."""
    similarity: Numbers
    """MiniLM's, to the yes side or to each label. NaN for a catch-all such as `other`."""
    entailment: Numbers | None
    """DeBERTa's log odds, where it was asked."""
    relation: wording.Relation
    needs_reasoning: bool
    """The question negates or compares numbers, which none of these models does reliably."""
    readable: Mask
    """Whether each row has a letter."""
    english: Mask
    tokens: Numbers
    """How many each row has, up to a window's."""


class Models:
    """Each loads on first use. Any number of threads may use one at once."""

    def __init__(self, flan: Checkpoint, deberta: Checkpoint, minilm: MiniLM) -> None:
        self._checkpoints, self._minilm = (flan, deberta), minilm
        self._loaded: dict[Checkpoint, Model] = {}
        self._leans: dict[tuple[str, ...], float] = {}
        self._languages: LanguageIdentifier | None = None
        self._lock = ForkSafeLock()

    def _model(self, checkpoint: Checkpoint) -> Model:
        with self._lock:
            if checkpoint not in self._loaded:
                self._loaded[checkpoint] = Model(checkpoint)
            return self._loaded[checkpoint]

    def evidence(self, states: pa.Table, prompts: Sequence[Prompt]) -> Iterator[Evidence]:
        rows = _Rows(self._model(self._checkpoints[0]), states)
        texts = [" ".join(text[:1000] for text in row) for row in rows.texts]
        readable = np.array([any(map(str.isalpha, text)) for text in texts], np.bool_)
        english = np.array([self._is_english(text) for text in texts], np.bool_)
        tokens = np.array([len(windows[0]) for windows in rows.windows], np.float64)
        for prompt, (reading, similarity) in zip(prompts, self._similarities(states, prompts), strict=True):
            _, logits = _read(rows, prompt, similarity)
            lean, entailment, relation = 0.0, None, wording.relation(prompt, reading.columns)
            # Entailment is of one text. It misleads where columns are compared with each other.
            if prompt.type == "noul" and relation == "none":
                lean = self._lean(rows, prompt)
                entailment = self._entailment(states.select(list(reading.columns)), prompt)
            hard = prompt.type != "score" and (reading.needs_reasoning or wording.negates_options(prompt))
            yield Evidence(logits, lean, similarity, entailment, relation, hard, readable, english, tokens)

    def hidden_states(self, states: pa.Table, prompts: Sequence[Prompt]) -> Iterator[Vectors]:
        rows = _Rows(self._model(self._checkpoints[0]), states)
        for prompt in prompts:
            many = prompt.width > len(wording.LETTERS)
            yield _read(rows, prompt, next(self._similarities(states, [prompt]))[1] if many else None)[0]

    def _similarities(self, states: pa.Table, prompts: Sequence[Prompt]) -> Iterator[tuple[Reading, Numbers]]:
        for prompt, (reading, found) in zip(prompts, self._minilm.similarities(states, prompts), strict=True):
            if prompt.type == "choice":
                found = np.where([is_catch_all(label) for label in prompt.labels], np.nan, found)
            yield reading, found

    def _is_english(self, text: str) -> bool:
        with self._lock:
            if self._languages is None:
                self._languages = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        # Capitals look like no language at all.
        return bool(dict(self._languages.rank(text.lower()))["en"] >= _LEAST_ENGLISH)

    def _lean(self, rows: "_Rows", prompt: Prompt) -> float:
        if (key := (wording.question(prompt, []), *rows.states.column_names)) not in self._leans:
            empty = pa.table({name: [_NO_CONTENT] for name in rows.states.column_names})
            self._leans[key] = float(_read(_Rows(rows.model, empty), prompt, None)[1][0, 0])
        return self._leans[key]

    def _entailment(self, states: pa.Table, prompt: Prompt) -> Numbers:
        model = self._model(self._checkpoints[1])
        rows = _Rows(model, states, headings=False)
        hypothesis = model.tokenize(wording.context_and_question(prompt)[1])[-_HYPOTHESIS_TOKENS:]
        after = [_DEBERTA_END, *hypothesis, _DEBERTA_END]
        _, logits = model.run([[_DEBERTA_START, *window, *after] for row in rows.windows for window in row])
        return np.maximum.reduceat(logits[:, 0] - logits[:, 1], rows.starts).astype(np.float64)


class _Rows:
    """A batch as one model's tokens."""

    def __init__(self, model: Model, states: pa.Table, *, headings: bool = True) -> None:
        self.model, self.states = model, states
        self.texts = list(zip(*(column.to_pylist() for column in states.columns), strict=True))
        names = [model.tokenize(wording.heading(name)) if headings else [] for name in states.column_names]
        self.windows = [_windows(names, [model.tokenize(text) for text in row]) for row in self.texts]
        self.counts = np.array([len(each) for each in self.windows])
        self.starts = self.counts.cumsum() - self.counts


def _windows(headings: Sequence[Tokens], columns: Sequence[Tokens]) -> list[Tokens]:
    """Every token is in some window. Short columns are whole in each, and long ones share the rest."""
    room, shares = _WINDOW, [0] * len(columns)
    for done, column in enumerate(sorted(range(len(columns)), key=lambda n: len(columns[n]))):
        shares[column] = min(len(columns[column]), max(room // (len(columns) - done), 2 * _OVERLAP))
        room -= shares[column]
    pieces = []
    for tokens, share in zip(columns, shares, strict=True):
        last = len(tokens) - share
        starts = [*range(0, last, max(share - _OVERLAP, 1)), last]
        pieces.append([tokens[start : start + share] for start in starts])
    return [
        list(
            chain.from_iterable(
                name + each[min(n, len(each) - 1)] for name, each in zip(headings, pieces, strict=True)
            )
        )
        for n in range(max(map(len, pieces)))
    ]


def _read(rows: _Rows, prompt: Prompt, similarity: Numbers | None) -> tuple[Vectors, Numbers]:
    """Flan-T5's hidden state for each row, and `Evidence.logits`."""
    options, listed = wording.options(prompt), np.tile(np.arange(prompt.width), (len(rows.windows), 1))
    if prompt.width > len(wording.LETTERS):
        assert similarity is not None
        # A catch-all has no similarity, and is always listed.
        listed = np.sort(
            np.argsort(-np.nan_to_num(similarity, nan=1), axis=1, kind="stable")[:, :SHORTLIST], axis=1
        )
    questions = {
        shown: [*rows.model.tokenize(wording.question(prompt, [options[n] for n in shown])), _T5_END]
        for shown in set(map(tuple, listed.tolist()))
    }
    pairs = zip(rows.windows, listed.tolist(), strict=True)
    hidden, narrow = rows.model.run(
        [window + questions[tuple(shown)] for row, shown in pairs for window in row]
    )
    hidden = (np.add.reduceat(hidden, rows.starts) / rows.counts[:, None]).astype(np.float32)
    found = narrow.astype(np.float64)
    # What one window shows is in the row, but a score is of the row as a whole.
    if prompt.type == "noul":
        return hidden, np.maximum.reduceat(found[:, :1] - found[:, 1:2], rows.starts)
    letters = found[:, 2 : 2 + listed.shape[1]]
    letters -= np.logaddexp.reduce(letters, axis=1, keepdims=True)
    if prompt.type == "score":
        return hidden, np.add.reduceat(letters, rows.starts) / rows.counts[:, None]
    logits = np.full((len(listed), prompt.width), np.nan)
    np.put_along_axis(logits, listed, np.maximum.reduceat(letters, rows.starts), axis=1)
    return hidden, logits
