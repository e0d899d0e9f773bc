"""Where a model's files are, and converting them once."""

import json
import logging
import os
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hunch_duckdb.engines.download import download, sha256_of
from hunch_duckdb.errors import EngineError
from hunch_duckdb.files import digest

CONFIG, TOKENIZER, GRAPH = "config.json", "tokenizer.json", "graph.onnx"
_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
_CONVERSION = 1
"""Raise this with any change to the graphs, so that models are converted again and stored answers lapse."""

ENTAILMENT = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
ANSWER_TOKENS = ("yes", "no", *"ABCDEFGHIJ")
"""The tokens whose logits a converted Flan-T5 gives."""

_TOKENIZER_SHA256 = "fe2ebbbbde2985be723e0ce18217853e4020c5e9d35bd07be2c27ab9d3ead57a"
_PINNED = {
    "google/flan-t5-small": (
        "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
        {
            CONFIG: "439aa0fecf5a5546a1def68b1fc45e538e2c94528ce805378daf091e2bf6e4de",
            TOKENIZER: _TOKENIZER_SHA256,
            _WEIGHTS: "495fa51e204676f1a857a9fc13c4c89f3f5ba9f480b898cebca02add25e6d749",
        },
    ),
    "google/flan-t5-base": (
        "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
        {
            CONFIG: "7c1853dbfa0e4aac093eb109a358b6ab25fe86b7c15185a91322f0ed26f0f940",
            TOKENIZER: _TOKENIZER_SHA256,
            _WEIGHTS: "1dfb70afdcedceb9f9fae2f9b68e004ad934361fb35b9b2bd50b45ea90790fc8",
        },
    ),
    ENTAILMENT: (
        "8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8",
        {
            CONFIG: "a1c8011b852ae46d6ac26160d358fa595861d261352885f8f7bfcd2811030d9f",
            TOKENIZER: "05402ffae6dd382a8491b1d29bfc139bec5d332662e86a026f433ce54c25c202",
            _WEIGHTS: "6e8f2af78c828dcbd5243aac40fb87430376f0b8a9c288f4993df3ea3558d557",
        },
    ),
    "google/flan-t5-large": ("0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a", {}),
}
"""Each repository's commit, and the SHA-256 of its files."""

log = logging.getLogger("hunch")


@dataclass(frozen=True)
class Checkpoint:
    """A folder, or else a repository on the Hugging Face Hub at one commit."""

    name: str
    folder: Path | None
    revision: str = ""

    @classmethod
    def find(cls, name: str, base: Path) -> "Checkpoint":
        """`name` is what follows `local:`. Nothing is downloaded."""
        if name not in _PINNED and (folder := base / Path(name).expanduser()).is_dir():
            needed = (folder / CONFIG, folder / TOKENIZER, *list(folder.glob("*.safetensors"))[:1])
            if len(needed) < 3 or not all(file.is_file() for file in needed):
                raise EngineError(f"{folder} needs a Flan-T5 model's {CONFIG}, {TOKENIZER} and {_WEIGHTS}.")
            return cls(name, folder)
        if name in _PINNED:
            return cls(name, None, _PINNED[name][0])
        if pinned := re.fullmatch(r"([\w.-]+/[\w.-]+)@([0-9a-f]{40})", name):
            return cls(pinned[1], None, pinned[2])
        known = ", ".join(f"local:{each}" for each in ("minilm", *_PINNED) if each != ENTAILMENT)
        raise EngineError(
            f"{name!r} is not a folder beside the spec, or a pinned repository. Use one of {known}, or pin "
            "another Flan-T5 repository to its full commit hash, as in local:OWNER/NAME@COMMIT."
        )

    @property
    def local_files(self) -> list[Path]:
        if self.folder is None:
            return []
        return [self.folder / CONFIG, self.folder / TOKENIZER, *sorted(self.folder.glob("*.safetensors"))]

    @cached_property
    def identity(self) -> str:
        """A folder's covers its content, not its place."""
        return digest([_CONVERSION, self.revision or [sha256_of(file) for file in self.local_files]], 32)

    def converted(self) -> Path:
        """The folder of the graph and the tokenizer. It appears whole, or not at all."""
        from filelock import FileLock
        from huggingface_hub import cached_assets_path

        try:
            home = cached_assets_path("hunch-duckdb", "models", "converted")
            folder = home / self.identity
            if folder.exists():
                return folder
            # A second process waits here. The system frees the lock of one that is killed.
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    shutil.rmtree(draft := folder.with_suffix(".draft"), ignore_errors=True)
                    draft.mkdir()
                    self._convert(draft)
                    draft.rename(folder)
        except OSError as error:
            raise EngineError(
                f"{self.name} could not be converted: {error}. Stored answers are kept. Free some disk "
                "space, or set HF_ASSETS_CACHE to a folder that can be written, and run again."
            ) from error
        return folder

    def _download(self) -> list[Path]:
        pinned, hashes = _PINNED.get(self.name, ("", {}))

        def file(name: str) -> Path:
            return download(
                self.name, self.revision, name, hashes.get(name) if pinned == self.revision else None
            )

        config, tokenizer = file(CONFIG), file(TOKENIZER)
        try:
            return [config, tokenizer, file(_WEIGHTS)]
        except EngineError as error:
            if pinned:
                raise
            try:  # The largest sizes come in several files.
                shards = json.loads(file(_SHARD_INDEX).read_bytes())["weight_map"].values()
            except EngineError:
                raise error from None
            return [config, tokenizer, *map(file, sorted(set(shards)))]

    def _convert(self, draft: Path) -> None:
        from safetensors import SafetensorError, safe_open
        from tokenizers import Tokenizer

        from hunch_duckdb.engines.flan_t5.deberta_graph import DebertaGraph
        from hunch_duckdb.engines.flan_t5.t5_graph import T5Graph

        log.warning("Preparing %s, which happens once on each machine.", self.name)
        config_file, tokenizer_file, *weight_files = self.local_files or self._download()
        try:
            shards: list[Any] = [safe_open(file, "np") for file in weight_files]
            shard_of = {name: shard for shard in shards for name in shard.keys()}  # noqa: SIM118
            graph = (DebertaGraph if self.name == ENTAILMENT else T5Graph)(
                json.loads(config_file.read_bytes()),
                lambda name: shard_of[name].get_tensor(name).astype("float32"),
            )
            tokenizer = Tokenizer.from_file(tokenizer_file).compile()
            answer_ids = [tokenizer.encode(each, add_special_tokens=False).ids[0] for each in ANSWER_TOKENS]
            graph.save(*graph.build(answer_ids), draft / GRAPH)
        except (ValueError, LookupError, TypeError, SafetensorError) as error:
            raise EngineError(
                f"{self.name} is not a Flan-T5 model that can be run here ({error}). Stored answers are kept."
            ) from error
        shutil.copyfile(tokenizer_file, draft / TOKENIZER)
        for file in draft.iterdir():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
