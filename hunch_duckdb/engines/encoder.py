"""all-MiniLM-L6-v2 on onnxruntime: text in, vectors out, whatever the text's length or neighbours."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hunch_duckdb.engines.download import download

Vectors = NDArray[np.float32]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# The quantized weights are smaller, but their output depends on a row's batch neighbours.
WEIGHTS = "onnx/model.onnx"
TOKENIZER = "tokenizer.json"
SHA256 = {
    WEIGHTS: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
DIMENSIONS = 384
WINDOW = 126  # The model was trained on 128 tokens, two of which mark the start and the end.
OVERLAP = 16  # So that a short phrase is whole in at least one window.
UNKNOWN, START, END = 100, 101, 102
TOKENS_PER_BATCH = 2048


@dataclass(frozen=True)
class Windows:
    """Encoded windows of one length."""

    rows: NDArray[np.intp]
    """The position of the text that each came from. A long text has several."""
    ids: NDArray[np.int64]
    """Window by token, with the start and end marks."""
    tokens: Vectors
    """Window by token by dimension."""


class Encoder:
    """Loads on first use, and may be shared between threads."""

    identity = f"{REPOSITORY}:{SHA256[WEIGHTS]}:{SHA256[TOKENIZER]}:{WINDOW}:{OVERLAP}"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit vector for each text: the mean of all its tokens."""
        sums = np.zeros((len(texts), DIMENSIONS), np.float32)
        for windows in self.windows(texts):
            np.add.at(sums, windows.rows, windows.tokens.sum(axis=1))
        return unit(sums)

    def windows(self, texts: Sequence[str]) -> Iterator[Windows]:
        """Every token of every text, in small batches. A text's windows keep a fixed order."""
        tokenizer, session = self._load()
        # Batching by exact length needs no padding, which would change the last bits of a result.
        by_length: defaultdict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, text in enumerate(texts):
            encoding = tokenizer.encode(
                text, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
            )
            for window in _split(encoding.ids):
                by_length[len(window)].append((row, window))
        for length, group in sorted(by_length.items()):
            size = TOKENS_PER_BATCH // length
            for start in range(0, len(group), size):
                rows, batch = zip(*group[start : start + size], strict=True)
                ids = np.array(batch, np.int64)
                inputs = {
                    "input_ids": ids,
                    "attention_mask": np.ones_like(ids),
                    "token_type_ids": np.zeros_like(ids),
                }
                yield Windows(np.array(rows, np.intp), ids, session.run(None, inputs)[0])

    def _load(self) -> tuple[Any, Any]:
        with self._lock:
            if self._loaded is None:
                from tokenizers import Tokenizer

                tokenizer = Tokenizer.from_file(_fetch(TOKENIZER)).compile()
                onnxruntime = import_onnxruntime()
                options = onnxruntime.SessionOptions()
                # Idle threads that spin would take the cores from DuckDB's.
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")
                session = onnxruntime.InferenceSession(_fetch(WEIGHTS), options, ["CPUExecutionProvider"])
                self._loaded = tokenizer, session
            return self._loaded


def unit(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


def _split(ids: list[int]) -> list[list[int]]:
    """Overlapping windows that cover every token. The last ends with the text, so none is a stub."""
    last = max(len(ids) - WINDOW, 0)
    starts = [*range(0, last, WINDOW - OVERLAP), last]
    return [[START, *ids[start : start + WINDOW], END] for start in starts]


def _fetch(name: str) -> Path:
    return download(REPOSITORY, REVISION, name, SHA256[name])


def import_onnxruntime() -> Any:
    # Otherwise the import starts a thread, which a forked child waits for on exit, for ever.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
