"""The loss of one stage of training, with its exact gradient and its exact curvature along a direction."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from cxrprep.train.dssae import derivatives
from cxrprep.train.dssae.arithmetic import Arithmetic

OFF = -1e4
"""The bias of a padding unit, which makes its output and all its derivatives 0."""
Layer = tuple[Tensor, Tensor]


@dataclass(frozen=True, kw_only=True)
class Network:
    """Sigmoid layers under an output layer, and the loss to minimise (Zhang et al. 2021)::

        mean row loss + decay/2 sum ||W||^2 + sparsity sum_j KL(activation || mean of first-layer unit j)

    The row loss is the cross-entropy with one-hot ``targets`` or, if the network ``reconstructs``, the
    squared distance of the sigmoid of the output from them, summed over features.
    """

    layers: Sequence[nn.Linear]
    ranges: Sequence[tuple[Tensor, Tensor]] = ()
    """The fixed ``low`` and ``span`` that rescale the codes of the first so many layers."""
    inputs: Tensor
    targets: Tensor
    reconstructs: bool = False
    decay: float = 0.0
    sparsity: float = 0.0
    activation: float = 0.05

    def parameters(self) -> list[Tensor]:
        """Return the order of the flat vector: every matrix, then every bias."""
        return [layer.weight for layer in self.layers] + [layer.bias for layer in self.layers]


@dataclass
class _Pass:
    """What the forward and backward passes over one chunk leave for the curvature."""

    codes: list[Tensor]
    """The input of each layer."""
    sums: Tensor = field(init=False)
    """Of the output layer."""
    errors: list[Tensor] = field(default_factory=list)


class Objective:
    """A `Network`'s loss as a function of one flat vector, in bounded memory.

    Derivatives are written out rather than left to autograd, so that the curvature costs four matrix
    products an autoencoder where a second gradient costs five, and reuses the last pass.
    """

    def __init__(self, network: Network, arithmetic: Arithmetic) -> None:
        self.network, self.arithmetic = network, arithmetic
        self.shapes = [parameter.shape for parameter in network.parameters()]
        self.decayed = sum(layer.weight.numel() for layer in network.layers)
        biases = [layer.bias.detach() for layer in network.layers]
        plain = [(torch.zeros_like(bias), torch.ones_like(bias)) for bias in biases[len(network.ranges) : -1]]
        self.ranges = [
            (arithmetic.vector(low), arithmetic.vector(span, 1.0)) for low, span in (*network.ranges, *plain)
        ]
        self.pushes = [torch.zeros_like(low) for low, _ in self.ranges]
        self.inputs = self.targets = arithmetic.rows(network.inputs)
        if network.targets is not network.inputs:
            self.targets = arithmetic.rows(network.targets)
        row_loss, row_bends = derivatives.cross_entropy, derivatives.cross_entropy_bends
        if network.reconstructs:
            row_loss, row_bends = derivatives.squared_error, derivatives.squared_error_bends
        self.row_loss, self.row_bends = arithmetic.fused(row_loss), arithmetic.fused(row_bends)
        chunk_bytes = 2 * sum(map(len, biases)) * self.inputs.element_size() * arithmetic.chunk
        self.keeps = arithmetic.kept_bytes // chunk_bytes
        self.kept: dict[int, _Pass] = {}

    def evaluate(self, weights: Tensor, rows: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Return the loss and its gradient, over all rows or over a mini-batch."""
        inputs, targets = self.inputs[rows], self.targets[rows]
        count, chunk = len(inputs), self.arithmetic.chunk
        self.count = count
        self.chunks = list(zip(inputs.split(chunk), targets.split(chunk), strict=True))
        self.layers = self._operands(weights, OFF)
        self.products = [self.arithmetic.layer(matrix) for matrix, _ in self.layers_of(weights)]
        self.kept = {}
        penalty = self._sparsity() if self.network.sparsity else 0.0

        loss = weights.new_zeros((), dtype=torch.float64)
        gradient = torch.zeros_like(weights)
        for index in range(len(self.chunks)):
            state = self._encode(index)
            loss += self._errors(state, index).sum(dtype=torch.float64)
            for (matrix, bias), errors, codes in zip(
                self.layers_of(gradient), state.errors, state.codes, strict=True
            ):
                matrix += self.arithmetic.outer(errors, codes)[: len(bias), : matrix.shape[1]]
                bias += errors.sum(dim=0, dtype=bias.dtype)[: len(bias)]
        gradient /= count
        if self.network.decay:
            matrices = weights[: self.decayed]
            gradient[: self.decayed].add_(matrices, alpha=self.network.decay)
            penalty = penalty + self.network.decay / 2 * matrices.square().sum(dtype=torch.float64)
        return loss / count + penalty, gradient

    def curvature(self, direction: Tensor) -> Tensor:
        """Return ``p.T H p`` at the point evaluated last, by carrying changes along ``p`` forwards."""
        steps = self._operands(direction, 0.0)
        total = direction.new_zeros(())
        first_changes = torch.zeros_like(steps[0][1])
        for index in range(len(self.chunks)):
            state = self._encode(index)
            if not state.errors:
                self._errors(state, index)
            changes = state.codes[0] @ steps[0][0].T
            for layer, (low, span) in enumerate(self.ranges):
                codes, (step, _) = state.codes[layer + 1], steps[layer + 1]
                code_changes, bends = self.arithmetic.fused(derivatives.pass_forward)(
                    changes, steps[layer][1], codes, state.errors[layer], low, span
                )
                # The codes and the weights that read them both move, which gives a cross term.
                crossed = (self.arithmetic.outer(state.errors[layer + 1], code_changes) * step).sum()
                total += bends.sum() + 2 * crossed
                changes = (codes @ step.T).addmm_(code_changes, self.layers[layer + 1][0].T)
                if self.network.sparsity and layer == 0:
                    first_changes += code_changes.sum(dim=0, dtype=total.dtype)
            total += self.row_bends(
                changes, steps[-1][1], state.sums, self.layers[-1][1], state.errors[-1]
            ).sum()
        matrices = direction[: self.decayed]
        total = total / self.count + self.network.decay * (matrices @ matrices)
        if self.network.sparsity:
            total += self.stiffness @ (first_changes / self.count).square()
        return total

    def input_means(self) -> list[Tensor]:
        """Return the mean input of each layer over the first chunk evaluated last."""
        return [codes.mean(dim=0) for codes in self._encode(0).codes]

    def layers_of(self, flat: Tensor) -> list[Layer]:
        """Return views of each layer's matrix and bias."""
        parts = flat.split([shape.numel() for shape in self.shapes])
        views = [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]
        return list(zip(views[: len(views) // 2], views[len(views) // 2 :], strict=True))

    def _operands(self, flat: Tensor, padding: float) -> list[Layer]:
        return [
            (self.arithmetic.matrix(matrix), self.arithmetic.vector(bias, padding))
            for matrix, bias in self.layers_of(flat)
        ]

    def _encode(self, index: int) -> _Pass:
        if index in self.kept:
            return self.kept[index]
        state = _Pass([self.chunks[index][0]])
        for layer, (low, span) in enumerate(self.ranges):
            sums, bias = self.products[layer](state.codes[-1]), self.layers[layer][1]
            state.codes.append(self.arithmetic.fused(derivatives.activate)(sums, bias, low, span))
        if index < self.keeps:
            self.kept[index] = state
        return state

    def _errors(self, state: _Pass, index: int) -> Tensor:
        """Finish the forward pass, propagate the errors back, and return each row's loss."""
        state.sums, bias = self.products[-1](state.codes[-1]), self.layers[-1][1]
        losses, errors = self.row_loss(state.sums, bias, self.chunks[index][1])
        state.errors = [errors]
        for layer in reversed(range(len(self.ranges))):
            errors = self.arithmetic.fused(derivatives.pass_back)(
                errors @ self.layers[layer + 1][0],
                state.codes[layer + 1],
                self.pushes[layer],
                *self.ranges[layer],
            )
            state.errors.insert(0, errors)
        return losses

    def _sparsity(self) -> Tensor:
        """Return the sparsity term and note its derivatives, from a first pass over all the rows."""
        bias = self.layers[0][1]
        totals = torch.zeros_like(bias, dtype=torch.float64)
        for index in range(len(self.chunks)):
            totals += self._encode(index).codes[1].sum(dim=0, dtype=bias.dtype)
        means = totals[: self.shapes[0][0]] / self.count
        clamped = means.clamp(1e-6, 1 - 1e-6)
        factor, target = self.network.sparsity, self.network.activation
        under, over = target / clamped, (1 - target) / (1 - clamped)
        free = (clamped == means).to(means.dtype) * factor
        self.pushes[0] = self.arithmetic.vector((free * (over - under)).to(bias.dtype))
        self.stiffness = self.arithmetic.vector(
            (free * (under / clamped + over / (1 - clamped))).to(bias.dtype)
        )
        return factor * (target * under.log() + (1 - target) * over.log()).sum()
