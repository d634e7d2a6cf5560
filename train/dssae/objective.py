"""The loss of one stage of training, with its exact gradient and its exact curvature along a direction."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from cxrprep.train.dssae import derivatives
from cxrprep.train.dssae.precision import PrecisionPolicy

PADDING_BIAS = -1e4
"""The bias of a padding unit, which makes its output and all its derivatives 0."""
SMALLEST_MEAN = 1e-6
"""Mean activations are kept this far from 0 and 1, where the sparsity term is infinite."""
Layer = tuple[Tensor, Tensor]


@dataclass(frozen=True, kw_only=True)
class StageSpec:
    """Sigmoid layers under an output layer, and the loss to minimise (Zhang et al. 2021)::

        mean row loss + decay/2 sum ||W||^2 + sparsity sum_j KL(activation || mean of first-layer unit j)

    The row loss is the cross-entropy with one-hot ``targets`` or, if the stage ``reconstructs``, the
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
class _Activations:
    """What the forward and backward passes over one chunk leave for the curvature."""

    codes: list[Tensor]
    """The input of each layer."""
    sums: Tensor = field(init=False)
    """Of the output layer."""
    errors: list[Tensor] = field(default_factory=list)
    first_sums: Tensor | None = None
    """Of the first sigmoid layer, without its bias, where `Objective.evaluate_along` can use them."""


class Objective:
    """A stage's loss as a function of one flat vector, in bounded memory.

    Derivatives are written out rather than left to autograd, so that the curvature costs four matrix
    products an autoencoder where a second gradient costs five, and reuses the last pass.
    """

    def __init__(self, spec: StageSpec, policy: PrecisionPolicy) -> None:
        self.spec, self.policy = spec, policy
        self.shapes = [parameter.shape for parameter in spec.parameters()]
        self.matrix_size = sum(layer.weight.numel() for layer in spec.layers)
        biases = [layer.bias.detach() for layer in spec.layers]
        self.ranges: list[tuple[Tensor, ...]] = [
            *((policy.vector(low), policy.vector(span, 1.0)) for low, span in spec.ranges),
            *(() for _ in biases[len(spec.ranges) : -1]),
        ]
        self.sparsity_grads = [policy.vector(torch.zeros_like(bias)) for bias in biases[:-1]]
        self.inputs = self.targets = policy.rows(spec.inputs)
        if spec.targets is not spec.inputs:
            self.targets = policy.rows(spec.targets)
        row_loss, row_curvature = derivatives.cross_entropy, derivatives.cross_entropy_curvature
        if spec.reconstructs:
            row_loss, row_curvature = derivatives.squared_error, derivatives.squared_error_curvature
        self.row_loss, self.row_curvature = policy.fused(row_loss), policy.fused(row_curvature)
        chunk_bytes = 2 * sum(map(len, biases)) * self.inputs.element_size() * policy.chunk
        self.chunks_kept = policy.kept_bytes // chunk_bytes
        self.kept: dict[int, _Activations] = {}
        self._line: tuple[Tensor, Tensor] | None = None

    def evaluate(self, weights: Tensor, rows: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Return the loss and its gradient, over all rows or over a mini-batch."""
        return self._evaluate(weights, rows, None)

    def evaluate_along(self, weights: Tensor, distance: float) -> tuple[Tensor, Tensor]:
        """Evaluate ``weights`` that lie ``distance`` along the last curvature's direction from its point.

        The first layer's sums are linear in the weights, so for a small fold they need no new matrix product.
        """
        sums = torch.add(*self._line, alpha=distance) if self._line else None
        return self._evaluate(weights, slice(None), sums)

    def _evaluate(
        self, weights: Tensor, rows: Tensor | slice, first_sums: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        inputs, targets = self.inputs[rows], self.targets[rows]
        count, chunk = len(inputs), self.policy.chunk
        self.count = count
        self.chunks = list(zip(inputs.split(chunk), targets.split(chunk), strict=True))
        self.layers = self._operands(weights, PADDING_BIAS)
        self.products = [self.policy.layer(matrix) for matrix, _ in self.layers_of(weights)]
        if first_sums is not None:
            self.products[0] = lambda _: first_sums
        self.kept = {}
        penalty = self._sparsity() if self.spec.sparsity else 0.0

        loss = weights.new_zeros((), dtype=torch.float64)
        gradient = torch.zeros_like(weights)
        for index in range(len(self.chunks)):
            state = self._encode(index)
            loss += self._errors(state, index).sum(dtype=torch.float64)
            for (matrix, bias), errors, codes in zip(
                self.layers_of(gradient), state.errors, state.codes, strict=True
            ):
                matrix += self.policy.outer(errors, codes)[: len(bias), : matrix.shape[1]]
                bias += errors.sum(dim=0, dtype=bias.dtype)[: len(bias)]
        gradient /= count
        if self.spec.decay:
            matrices = weights[: self.matrix_size]
            gradient[: self.matrix_size].add_(matrices, alpha=self.spec.decay)
            penalty = penalty + self.spec.decay / 2 * matrices.square().sum(dtype=torch.float64)
        return loss / count + penalty, gradient

    def curvature(self, direction: Tensor) -> Tensor:
        """Return ``p.T H p`` at the point evaluated last, by carrying tangents along ``p`` forwards."""
        steps = self._operands(direction, 0.0)
        total = direction.new_zeros(())
        first_tangents = torch.zeros_like(steps[0][1])
        for index in range(len(self.chunks)):
            state = self._encode(index)
            if not state.errors:
                self._errors(state, index)
            tangents = state.codes[0] @ steps[0][0].T
            self._line = None if state.first_sums is None else (state.first_sums, tangents)
            for layer, scale in enumerate(self.ranges):
                codes, (step, _) = state.codes[layer + 1], steps[layer + 1]
                code_tangents, curvature_terms = self.policy.fused(derivatives.forward_tangents)(
                    tangents, steps[layer][1], codes, state.errors[layer], *scale
                )
                # The codes and the weights that read them both move, which gives a cross term.
                cross_term = (self.policy.outer(state.errors[layer + 1], code_tangents) * step).sum()
                total += curvature_terms.sum() + 2 * cross_term
                tangents = (codes @ step.T).addmm_(code_tangents, self.layers[layer + 1][0].T)
                if self.spec.sparsity and layer == 0:
                    first_tangents += code_tangents.sum(dim=0, dtype=total.dtype)
            total += self.row_curvature(
                tangents, steps[-1][1], state.sums, self.layers[-1][1], state.errors[-1]
            ).sum()
        matrices = direction[: self.matrix_size]
        total = total / self.count + self.spec.decay * (matrices @ matrices)
        if self.spec.sparsity:
            total += self.sparsity_curvature @ (first_tangents / self.count).square()
        return total

    def input_means(self) -> list[Tensor]:
        """Return the mean input of each layer over the first chunk evaluated last."""
        return [codes.mean(dim=0) for codes in self._encode(0).codes]

    def layers_of(self, flat: Tensor) -> list[Layer]:
        """Return views of each layer's matrix and bias."""
        pieces = flat.split([shape.numel() for shape in self.shapes])
        views = [piece.view(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]
        return list(zip(views[: len(views) // 2], views[len(views) // 2 :], strict=True))

    def _operands(self, flat: Tensor, padding: float) -> list[Layer]:
        return [
            (self.policy.matrix(matrix), self.policy.vector(bias, padding))
            for matrix, bias in self.layers_of(flat)
        ]

    def _encode(self, index: int) -> _Activations:
        if index in self.kept:
            return self.kept[index]
        state = _Activations([self.chunks[index][0]])
        for layer, scale in enumerate(self.ranges):
            sums, bias = self.products[layer](state.codes[-1]), self.layers[layer][1]
            state.codes.append(self.policy.fused(derivatives.activate)(sums, bias, *scale))
            if layer == 0 and len(self.chunks) == 1 and not self.policy.half:
                state.first_sums = sums
        if index < self.chunks_kept:
            self.kept[index] = state
        return state

    def _errors(self, state: _Activations, index: int) -> Tensor:
        """Finish the forward pass, propagate the errors back, and return each row's loss."""
        state.sums, bias = self.products[-1](state.codes[-1]), self.layers[-1][1]
        losses, errors = self.row_loss(state.sums, bias, self.chunks[index][1])
        state.errors = [errors]
        for layer in reversed(range(len(self.ranges))):
            errors = self.policy.fused(derivatives.backward)(
                errors @ self.layers[layer + 1][0],
                state.codes[layer + 1],
                self.sparsity_grads[layer],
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
        clamped = means.clamp(SMALLEST_MEAN, 1 - SMALLEST_MEAN)
        factor, target = self.spec.sparsity, self.spec.activation
        under, over = target / clamped, (1 - target) / (1 - clamped)
        free = (clamped == means).to(means.dtype) * factor
        self.sparsity_grads[0] = self.policy.vector((free * (over - under)).to(bias.dtype))
        self.sparsity_curvature = self.policy.vector(
            (free * (under / clamped + over / (1 - clamped))).to(bias.dtype)
        )
        return factor * (target * under.log() + (1 - target) * over.log()).sum()
