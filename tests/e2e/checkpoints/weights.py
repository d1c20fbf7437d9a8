"""Seeded random weights, and the blocks that several families share. Names are those of published checkpoints."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .files import Json, Tensors
from .specs import VOCABULARY

NAMED = ("gate_proj", "up_proj", "down_proj")
NUMBERED = ("w1", "w3", "w2")


@dataclass
class Weights:
    """Each layer adds about as much as it is given, so a fault in any one of them shows in the logits."""

    random: np.random.RandomState  # unlike Generator, it is promised to give the same stream in every NumPy
    tensors: Tensors = field(default_factory=dict)
    norm_mean: float = 1.0  # 0 in families whose norms add one to their weights

    def add(self, name: str, shape: tuple[int, ...], spread: float, mean: float = 0.0) -> None:
        values = self.random.normal(mean, spread, shape).astype(np.float32)
        # Eight significant bits and no tiny values: exact in F32, F16 and BF16 alike.
        values = (values.view(np.uint32) & 0xFFFF0000).view(np.float32)
        self.tensors[name] = np.where(np.abs(values) < 2**-14, np.float32(0), values)

    def norm(self, name: str, size: int, bias: bool = False) -> None:
        self.add(f"{name}.weight", (size,), 0.25, mean=self.norm_mean)
        if bias:
            self.add(f"{name}.bias", (size,), 0.25)

    def linear(self, name: str, inputs: int, outputs: int, bias: bool = False, transposed: bool = False) -> None:
        self.add(f"{name}.weight", (inputs, outputs) if transposed else (outputs, inputs), inputs**-0.5)
        if bias:
            self.add(f"{name}.bias", (outputs,), 0.5)

    def biases(self, module: str, *matrices: str) -> None:
        for matrix in matrices:
            self.add(f"{module}.{matrix}.bias", self.tensors[f"{module}.{matrix}.weight"].shape[:1], 0.5)

    def convolution(self, name: str, channels: int, taps: int) -> None:
        self.add(f"{name}.weight", (channels, 1, taps), taps**-0.5)

    def ffn(self, name: str, width: int, size: int, parts: tuple[str, str, str] = NAMED) -> None:
        self.linear(f"{name}.{parts[0]}", width, size)
        self.linear(f"{name}.{parts[1]}", width, size)
        self.linear(f"{name}.{parts[2]}", size, width)

    def router(self, name: str, width: int, count: int) -> None:
        """With a bias for the choice."""
        self.linear(name, width, count)
        self.add(f"{name}.e_score_correction_bias", (count,), 0.1)

    def experts(self, name: str, count: int, width: int, size: int, parts: tuple[str, str, str] = NAMED) -> None:
        for expert in range(count):
            self.ffn(f"{name}.experts.{expert}", width, size, parts)

    def joined_experts(self, name: str, count: int, width: int, size: int) -> None:
        self.add(f"{name}.experts.gate_up_proj", (count, 2 * size, width), width**-0.5)
        self.add(f"{name}.experts.down_proj", (count, width, size), size**-0.5)

    def stack(self, config: Json, final_norm: str = "norm") -> Iterator[tuple[int, str]]:
        """Adds the embeddings, yields each layer's number and name, and then adds the last norm and the head."""
        width = config["hidden_size"]
        self.add("model.embed_tokens.weight", (VOCABULARY, width), 2 * width**-0.5)
        for layer in range(config["num_hidden_layers"]):
            yield layer, f"model.layers.{layer}"
        self.norm(f"model.{final_norm}", width)
        if not config.get("tie_word_embeddings", True):
            self.add("lm_head.weight", (VOCABULARY, width), 2 * width**-0.5)

    def two_norm_stack(self, config: Json) -> Iterator[tuple[int, str]]:
        """The same, and each layer has Llama's two norms."""
        for layer, at in self.stack(config):
            self.norm(f"{at}.input_layernorm", config["hidden_size"])
            self.norm(f"{at}.post_attention_layernorm", config["hidden_size"])
            yield layer, at

    def attention(
        self, name: str, config: Json, norm: str = "", output: str = "o_proj", bias: bool = False, gated: bool = False
    ) -> None:
        """`norm` is what the norms of queries and keys are called, if there are any."""
        width, heads, kv_heads = config["hidden_size"], config["num_attention_heads"], config["num_key_value_heads"]
        head = config.get("head_dim", width // heads)
        for part, count in {"q": 2 * heads if gated else heads, "k": kv_heads, "v": kv_heads}.items():
            self.linear(f"{name}.{part}_proj", width, count * head, bias=bias)
        if norm:
            self.norm(f"{name}.q_{norm}", head)
            self.norm(f"{name}.k_{norm}", head)
        self.linear(f"{name}.{output}", heads * head, width)
