"""DeBERTa-v3 with its classifier, which says whether a text entails a hypothesis."""

from collections.abc import Sequence

import numpy as np

from hunch_duckdb.engines.flan_t5.graph import DISTANCES, Graph, Weight, ints


class DebertaGraph(Graph):
    def build(self, answer_ids: Sequence[int]) -> tuple[str, str]:
        """The pooled hidden state, and the logits of entailment and of its absence."""
        op, column = self.op, self.op("Unsqueeze", self.positions, ints(1))
        # Position scores are worked out once for each distance, and then picked for each pair of tokens.
        last = op("Sub", self.length, np.int64(1))
        buckets = self.by_distance(self._buckets(), op("Range", op("Neg", last), self.length, np.int64(1)))
        distance, span = op("Add", op("Sub", column, self.positions), last), op("Add", self.length, last)
        picks = [op("Add", op("Mul", token, span), distance) for token in (column, self.positions)]
        relative = self._relative_embeddings()
        x = self._norm(self.embed("deberta.embeddings.word_embeddings"), "deberta.embeddings.LayerNorm")
        for number in range(self.config["num_hidden_layers"]):
            layer = f"deberta.encoder.layer.{number}"
            mixed = self._attention(x, f"{layer}.attention.self", relative, buckets, picks)
            x = self._add_and_norm(x, mixed, f"{layer}.attention.output")
            inner = op("Gelu", *self._dense(x, f"{layer}.intermediate.dense"))
            x = self._add_and_norm(x, inner, f"{layer}.output")
        first = op(
            "Gather", op("Reshape", x, op("Concat", self.shape, ints(-1), axis=0)), np.int64(0), axis=1
        )
        pooled = op("Gelu", self._float_dense(first, "pooler.dense"))
        return pooled, self._float_dense(pooled, "classifier")

    def _attention(self, x: str, layer: str, relative: Weight, buckets: str, picks: Sequence[str]) -> str:
        """A score adds content to content, the query to the key's position, and the key to the query's."""
        op, heads, width = self.op, self.config["num_attention_heads"], self.config["hidden_size"]
        query, key, value = (f"{layer}.{name}_proj" for name in ("query", "key", "value"))
        q, k, v = self._dense(x, query, key, value)
        queries = self.split_heads(q, heads)
        scores = op("MatMul", queries, self.split_heads(k, heads, transposed=True))
        for tokens, other, pick in zip(
            (queries, self.split_heads(k, heads)), (key, query), picks, strict=True
        ):
            table = (relative @ self.weight(other).T + self.tensor(f"{other}.bias")).reshape(
                -1, heads, width // heads
            )
            by_distance = op("MatMul", tokens, op("Transpose", op("Gather", table, buckets), perm=[1, 2, 0]))
            scores = op("Add", scores, op("Gather", op("Reshape", by_distance, ints(0, 0, -1)), pick, axis=2))
        scaled = op("Mul", scores, np.float32((3 * width / heads) ** -0.5))
        return self.attend(scaled, self.split_heads(v, heads), width)

    def _buckets(self) -> np.ndarray:
        """Near distances have a bucket each, and far ones share by their logarithm."""
        count, sizes = self.config["position_buckets"], np.abs(DISTANCES)
        near, farthest = count // 2, self.config["max_position_embeddings"] - 1
        far = near + np.ceil(np.log(np.maximum(sizes, 1) / near) / np.log(farthest / near) * (near - 1))
        buckets = np.sign(DISTANCES) * np.where(sizes <= near, sizes, far) + count
        return np.asarray(buckets.clip(0, 2 * count - 1), np.int64)

    def _relative_embeddings(self) -> Weight:
        rows, norm = self.weight("deberta.encoder.rel_embeddings"), "deberta.encoder.LayerNorm"
        rows = rows - rows.mean(axis=1, keepdims=True)
        rows /= np.sqrt(rows.var(axis=1, keepdims=True) + self.config["layer_norm_eps"])
        return np.asarray(rows * self.weight(norm) + self.tensor(f"{norm}.bias"))

    def _dense(self, x: str, *names: str) -> list[str]:
        products = self.fast_linear(x, *map(self.weight, names))
        return [
            self.op("Add", each, self.tensor(f"{name}.bias"))
            for each, name in zip(products, names, strict=True)
        ]

    def _float_dense(self, x: str, name: str) -> str:
        return self.op("Add", self.op("MatMul", x, self.weight(name).T), self.tensor(f"{name}.bias"))

    def _add_and_norm(self, x: str, inner: str, layer: str) -> str:
        return self._norm(self.op("Add", x, *self._dense(inner, f"{layer}.dense")), f"{layer}.LayerNorm")

    def _norm(self, x: str, name: str) -> str:
        scale, bias = self.weight(name), self.tensor(f"{name}.bias")
        return self.op("LayerNormalization", x, scale, bias, epsilon=self.config["layer_norm_eps"])
