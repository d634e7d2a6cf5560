import pytest
import torch

from cxrprep.train.networks.losses import LOSSES, smoothed, validation_auc

TARGETS = torch.tensor([[1.0, -1], [0, 1], [-1, 0], [0, 0]])


@pytest.mark.parametrize("name", ["sigmoid", "balanced"])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_a_masked_entry_has_no_gradient_and_every_other_has(name, smoothing):
    logits = torch.linspace(-1, 1, 8).reshape(4, 2).requires_grad_()

    smoothed(LOSSES[name], smoothing)(logits, TARGETS).backward()

    assert torch.equal(logits.grad == 0, TARGETS < 0)


def test_the_balanced_loss_weighs_the_two_sides_of_each_finding_alike():
    logits = torch.zeros(4, 2, requires_grad=True)

    LOSSES["balanced"](logits, TARGETS).backward()

    torch.testing.assert_close(logits.grad.sum(dim=0), torch.zeros(2))


def test_validation_passes_over_masked_entries():
    assert validation_auc(TARGETS.abs(), TARGETS) == {"validation_auc": 1.0}
