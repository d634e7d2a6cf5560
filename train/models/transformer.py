"""Transformer layers. Tokens are (B, 1 + HW, width), with the class token first."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.attention import to_tokens


def layer_norm(width: int) -> nn.LayerNorm:
    """Return a layer normalisation with the epsilon that vision transformers use."""
    return nn.LayerNorm(width, eps=1e-6)


def linear(inputs: int, outputs: int, *, bias: bool = True, std: float = 0.02) -> nn.Linear:
    """Return a layer with normal weights and zero bias. The usual truncation, at +-2, is never reached."""
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=std)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Embedding(nn.Module):
    """Turns a (B, channels, side, side) map into tokens, with a learned class token and positions."""

    def __init__(self, channels: int, width: int, side: int, *, random_start: bool) -> None:
        super().__init__()
        self.side = side
        self.project = nn.Conv2d(channels, width, 1)
        self.norm = layer_norm(width)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(1, 1 + side**2, width))
        if random_start:
            nn.init.normal_(self.class_token, std=1e-6)
            nn.init.normal_(self.positions, std=0.02)

    def forward(self, maps: Tensor) -> Tensor:
        """Return (B, 1 + side ** 2, width) tokens."""
        if maps.shape[2:] != (self.side, self.side):
            raise InputError(
                "The model was built for images of another size. Give build_model their input_size."
            )
        patches = self.norm(to_tokens(self.project(maps)))
        return torch.cat([self.class_token.expand(maps.shape[0], -1, -1), patches], dim=1) + self.positions


class Attention(nn.Module):
    """Multi-head attention of the first ``queries`` tokens, or of all of them, to every token."""

    def __init__(self, width: int, heads: int, *, bias: bool) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = linear(width, 3 * width, bias=bias)
        self.output = linear(width, width)

    def forward(self, tokens: Tensor, queries: int | None = None) -> Tensor:
        """Return (B, queries, width)."""
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if queries is None:
            mixed = F.scaled_dot_product_attention(query, key, value)  # (B, heads, queries, d)
        else:  # Fused kernels gain nothing on a single query, and cuDNN's have had wrong gradients for one.
            mixed = (query[:, :, :queries] * key.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1) @ value
        return self.output(mixed.transpose(1, 2).flatten(2))


class EncoderLayer(nn.Module):
    """Self-attention and a perceptron, each after a normalisation and with a residual connection."""

    def __init__(self, width: int, heads: int, *, bias: bool) -> None:
        super().__init__()
        self.attend = nn.Sequential(layer_norm(width), Attention(width, heads, bias=bias))
        self.perceptron = nn.Sequential(
            layer_norm(width), linear(width, 4 * width), nn.GELU(), linear(4 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """Return tokens of the same shape."""
        tokens = tokens + self.attend(tokens)
        return tokens + self.perceptron(tokens)


class ClassExchange(nn.Module):
    """One branch's class token attends to the other branch's patches: ``c <- g(f(c) + Attn([f(c); X]))``."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.there = linear(width, width)
        self.norm = layer_norm(width)
        self.attention = Attention(width, heads, bias=False)
        self.back = linear(width, width)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        """Return the ``own`` tokens with the class token updated."""
        token = self.there(own[:, :1])
        attended = self.attention(self.norm(torch.cat([token, other[:, 1:]], dim=1)), queries=1)
        return torch.cat([self.back(token + attended), own[:, 1:]], dim=1)
