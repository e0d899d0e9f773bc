"""An answer's key: one hash for the state's values, and one for everything else that the answer depends on.

Changing anything here makes every stored answer unreachable.
"""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.files import digest
from hunch_duckdb.spec.prompt import Prompt
from hunch_duckdb.store.index import Keys

# A state never holds a carriage return, so joining on one cannot make two states alike.
_SEPARATOR = pa.scalar("\r")
_BYTES_AT_ONCE = 1 << 18
"""So much text stays in the processor's cache while it is joined, copied and hashed."""


def question_key(identity: str, state: str | Sequence[str], prompt: Prompt) -> str:
    """`state` is the spec's: column names are sent, but one bare name is not."""
    shape = None if isinstance(state, str) else list(state)
    return digest([identity, shape, prompt.wire], 32)


def state_keys(columns: Sequence[pa.Array]) -> Keys:
    rows = len(columns[0])
    if rows < 2:
        digests = _digests(columns)
    else:
        step = max(1, rows * _BYTES_AT_ONCE // sum(column.nbytes for column in columns))
        digests = b"".join(_digests([each.slice(n, step) for each in columns]) for n in range(0, rows, step))
    words = np.frombuffer(digests, ">i8")
    return Keys(words[0::4].astype(np.int64), words[1::4].astype(np.int64))


def _digests(columns: Sequence[pa.Array]) -> bytes:
    joined = columns[0] if len(columns) == 1 else pc.binary_join_element_wise(*columns, _SEPARATOR)
    # OpenSSL uses the processor's SHA instructions, so this loop is quicker than DuckDB's own sha256.
    return b"".join([sha256(text).digest() for text in joined.view(pa.binary()).to_pylist()])
