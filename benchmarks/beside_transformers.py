"""New yes/no answers a second from the default engine, and from its two large models in transformers.

    python benchmarks/beside_transformers.py DATA [--transformers]

Run it twice on an idle machine. `--transformers` needs only torch and transformers, in an environment of
their own. It gets its best case: rows sorted by length, in batches, with one decoder step.
"""

import argparse
import csv
import time
from collections.abc import Callable, Iterator
from pathlib import Path

QUESTION = "Is this headline clickbait?"
Timed = Iterator[tuple[str, Callable[[list[str]], object]]]


def engine() -> Timed:
    import pyarrow as pa

    from hunch_duckdb.engines.flan_t5 import FlanT5
    from hunch_duckdb.spec.models import DEFAULT_MODEL
    from hunch_duckdb.spec.prompt import Prompt

    flan, prompts = FlanT5.open(DEFAULT_MODEL, Path()), [Prompt("noul", QUESTION)]
    yield "Flan-T5", lambda texts: list(flan.hidden_states(pa.table({"text": texts}), prompts))
    yield "whole engine", lambda texts: flan.answer(pa.table({"text": texts}), prompts)


def transformers() -> Timed:
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, AutoTokenizer

    torch.set_grad_enabled(False)
    names = "google/flan-t5-base", "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
    t5_tokens, deberta_tokens = map(AutoTokenizer.from_pretrained, names)
    t5 = AutoModelForSeq2SeqLM.from_pretrained(names[0], dtype=torch.float32)
    deberta = AutoModelForSequenceClassification.from_pretrained(names[1], dtype=torch.float32)

    def run(texts: list[str], both: bool) -> None:
        for start in range(0, len(texts), 32):
            batch = sorted(texts, key=len)[start : start + 32]
            asked = [f"Text: {text} {QUESTION} OPTIONS: - yes - no" for text in batch]
            first = torch.zeros((len(batch), 1), dtype=torch.long)
            t5(**t5_tokens(asked, padding=True, return_tensors="pt"), decoder_input_ids=first)
            if both:
                deberta(**deberta_tokens(batch, [QUESTION] * len(batch), padding=True, return_tensors="pt"))

    yield "Flan-T5", lambda texts: run(texts, False)
    yield "Flan-T5 and DeBERTa", lambda texts: run(texts, True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--transformers", action="store_true")
    options = parser.parse_args()
    with (options.data / "tasks/clickbait/rows.csv").open(encoding="utf-8", newline="") as file:
        texts = [row[1] for row in csv.reader(file)][1:137]
    for name, answer in transformers() if options.transformers else engine():
        answer(texts[:8])
        started = time.perf_counter()
        answer(texts[8:])
        print(f"{name}: {len(texts[8:]) / (time.perf_counter() - started):.1f} answers a second")


if __name__ == "__main__":
    main()
