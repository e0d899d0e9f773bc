"""A converted model on ONNX Runtime."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from hunch_duckdb.engines.encoder import Vectors, import_onnxruntime
from hunch_duckdb.engines.flan_t5.checkpoint import GRAPH, TOKENIZER, Checkpoint
from hunch_duckdb.errors import EngineError
from hunch_duckdb.process import PerProcess

_TOKENS_PER_BATCH = 768

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# A batch for each core is quicker than splitting one batch between them.
_workers = PerProcess(lambda: ThreadPoolExecutor(_CORES, "hunch-model"))


class Model:
    """Any number of threads may use one at once."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        from tokenizers import Tokenizer

        folder, onnxruntime = checkpoint.converted(), import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._tokenizer: Any = Tokenizer.from_file(folder / TOKENIZER).compile()
            self._session = onnxruntime.InferenceSession(folder / GRAPH, options, ["CPUExecutionProvider"])
        except Exception as error:  # These libraries' failures share no base class.
            raise EngineError(
                f"The converted copy of {checkpoint.name} cannot be loaded: {error}\nStored answers are "
                f"kept. Delete {folder} and run again to convert it afresh."
            ) from error

    def tokenize(self, text: str) -> list[int]:
        """A row that holds `</s>` gets the tokens of that text, not the end mark."""
        settings = {"add_special_tokens": False, "encode_special_tokens": True, "padding": None}
        return list(self._tokenizer.encode(text, truncation=None, **settings).ids)

    def run(self, inputs: Sequence[list[int]]) -> tuple[Vectors, Vectors]:
        """For each of one or more inputs, its hidden state and its logits."""
        # Batching by exact length needs no padding, which would change the last bits of a result.
        by_length = defaultdict(list)
        for position, ids in enumerate(inputs):
            by_length[len(ids)].append(position)
        batches = []
        for length, group in sorted(by_length.items(), reverse=True):
            size = max(1, _TOKENS_PER_BATCH // length)
            batches += [group[start : start + size] for start in range(0, len(group), size)]
        feeds = ({"ids": np.array([inputs[position] for position in batch], np.int64)} for batch in batches)
        results = _workers.get().map(partial(self._session.run, None), feeds)
        order = np.concatenate(batches).argsort()
        hidden, logits = (np.concatenate(parts)[order] for parts in zip(*results, strict=True))
        return hidden, logits
