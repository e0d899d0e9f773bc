"""Flan-T5's encoder, and the first step of its decoder."""

from collections.abc import Callable, Sequence

import numpy as np

from hunch_duckdb.engines.flan_t5.graph import DISTANCES, Graph, Weight, ints


class T5Graph(Graph):
    def build(self, answer_ids: Sequence[int]) -> tuple[str, str]:
        """The decoder's hidden state, and its logits for the answer tokens."""
        if (self.config["model_type"], self.config["feed_forward_proj"]) != ("t5", "gated-gelu"):
            raise ValueError("its config.json describes another kind of model")
        hidden = self._decoder(self._encoder())
        return hidden, self.op("MatMul", hidden, self.weight("lm_head")[list(answer_ids)].T)

    def _encoder(self) -> str:
        op, heads, x, bias = self.op, self.config["num_heads"], self.embed("shared"), self._position_bias()
        for block in range(self.config["num_layers"]):
            layer = f"encoder.block.{block}.layer"
            *projections, output = (self.weight(f"{layer}.0.SelfAttention.{name}") for name in "qkvo")
            q, k, v = self.fast_linear(self._norm(x, f"{layer}.0.layer_norm"), *projections)
            scores = op("MatMul", self.split_heads(q, heads), self.split_heads(k, heads, transposed=True))
            mixed = self.attend(op("Add", scores, bias), self.split_heads(v, heads), output.shape[1])
            x = op("Add", x, *self.fast_linear(mixed, output))
            x = self._feed_forward(x, f"{layer}.1", self.fast_linear)
        by_row = op("Concat", self.shape, ints(-1), axis=0)
        return op("Reshape", self._norm(x, "encoder.final_layer_norm"), by_row)

    def _position_bias(self) -> str:
        """Near distances have a bucket each, and far ones share by their logarithm."""
        side, sizes = self.config["relative_attention_num_buckets"] // 2, np.abs(DISTANCES)
        near, farthest = side // 2, self.config.get("relative_attention_max_distance", 128)
        far = near + np.log(np.maximum(sizes, 1) / near) / np.log(farthest / near) * (side - near) + 1e-6
        table = (DISTANCES > 0) * side + np.where(sizes < near, sizes, np.minimum(far, side - 1))
        distances = self.op("Sub", self.positions, self.op("Unsqueeze", self.positions, ints(1)))
        biases = self.weight("encoder.block.0.layer.0.SelfAttention.relative_attention_bias")
        return self.op("Gather", biases.T, self.by_distance(table.astype(np.int64), distances), axis=1)

    def _decoder(self, encoded: str) -> str:
        op, linear, heads = self.op, self.exact_linear, (self.config["num_heads"], self.config["d_kv"])
        transposed = op("Transpose", encoded, perm=[0, 2, 1])
        start = self.weight("shared")[[self.config["decoder_start_token_id"]]]
        x = op("Expand", start, op("Concat", op("Shape", "ids", end=1), ints(1), axis=0))
        for block in range(self.config["num_decoder_layers"]):
            layer = f"decoder.block.{block}.layer"
            # The first token attends only to itself, so self-attention is one matrix.
            v, o = (self.weight(f"{layer}.0.SelfAttention.{name}") for name in "vo")
            x = op("Add", x, *linear(self._norm(x, f"{layer}.0.layer_norm"), o @ v))
            # With one query, it is far less work to project the query than to project every encoded token.
            q, k, v, o = (self.weight(f"{layer}.1.EncDecAttention.{name}") for name in "qkvo")
            query = op("Reshape", *linear(self._norm(x, f"{layer}.1.layer_norm"), q), ints(-1, *heads))
            attention = op("Softmax", op("MatMul", self._by_head(query, k.reshape(*heads, -1)), transposed))
            mixed = self._by_head(op("MatMul", attention, encoded), v.reshape(*heads, -1).transpose(0, 2, 1))
            x = op("Add", x, *linear(op("Reshape", mixed, ints(-1, o.shape[1])), o))
            x = self._feed_forward(x, f"{layer}.2", linear)
        return self._norm(x, "decoder.final_layer_norm")

    def _norm(self, x: str, name: str) -> str:
        return self.op("RMSNormalization", x, self.weight(name), epsilon=self.config["layer_norm_epsilon"])

    def _feed_forward(self, x: str, layer: str, linear: Callable[..., list[str]]) -> str:
        gate, up, down = (self.weight(f"{layer}.DenseReluDense.{name}") for name in ("wi_0", "wi_1", "wo"))
        gates, values = linear(self._norm(x, f"{layer}.layer_norm"), gate, up)
        gated = self.op("Mul", self.op("FastGelu", gates, domain="com.microsoft"), values)
        return self.op("Add", x, *linear(gated, down))

    def _by_head(self, x: str, weights: Weight) -> str:
        """One product for each head, because a batched one rounds a lone row differently from the others."""
        heads = (self.op("Gather", x, ints(head), axis=1) for head in range(len(weights)))
        return self.op(
            "Concat", *(self.op("MatMul", *each) for each in zip(heads, weights, strict=True)), axis=1
        )
