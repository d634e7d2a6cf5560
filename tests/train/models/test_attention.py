import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from cxrprep.pipeline.resize import resize as pipeline_resize
from cxrprep.train.models.attention import ParallelAttention
from cxrprep.train.models.resample import resize
from cxrprep.train.models.transformer import ClassExchange, EncoderLayer

quick = settings(max_examples=25, deadline=None, derandomize=True)


@pytest.fixture
def pair():
    torch.manual_seed(0)
    return ParallelAttention(16), 3 * torch.randn(2, 16, 7, 7), 3 * torch.randn(2, 16, 7, 7)


def test_rows_of_the_mixing_matrix_sum_to_one(pair):
    block, a, b = pair
    assert_close(block.mixing(a, b).sum(dim=-1), torch.ones(2, 49))


def test_swapping_the_inputs_swaps_the_outputs(pair):
    block, a, b = pair
    assert_close(block(a, b), block(b, a)[::-1])


def test_shuffling_the_other_branchs_positions_changes_nothing(pair):
    block, a, b = pair
    shuffled = b.flatten(2)[..., torch.randperm(49)].view_as(b)
    assert_close(block(a, shuffled)[0], block(a, b)[0])


def test_without_a_query_every_position_gets_the_other_branchs_mean(pair):
    block, a, b = pair
    for parameter in block.query.parameters():
        torch.nn.init.zeros_(parameter)
    assert_close(block(a, b)[0], a + b.mean(dim=(2, 3), keepdim=True))


@quick
@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from([("sqrt", 4), ("linear", 16)]))
def test_the_block_equals_the_papers_steps_at_any_size(rows, cols, scale):
    torch.manual_seed(0)
    block, maps = ParallelAttention(16, scale=scale[0]), 3 * torch.randn(2, 2, 16, rows, cols)
    own, other = (F.adaptive_avg_pool2d(x, 7) for x in maps)
    scores = torch.einsum("bcp,bcq->bpq", block.query(own).flatten(2), block.key(other).flatten(2))
    mixed = torch.einsum("bpq,bcq->bcp", (scores / scale[1]).softmax(dim=-1), other.flatten(2))
    expected = maps[0] + F.interpolate(mixed.reshape(2, 16, 7, 7), (rows, cols), mode="bilinear")

    assert_close(block(*maps)[0], expected, atol=1e-4, rtol=0)


@quick
@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 60))
def test_resizing_on_the_device_is_the_pipelines_resize(rows, cols, side):
    images = torch.rand(2, rows, cols, generator=torch.Generator().manual_seed(0))
    expected = torch.from_numpy(pipeline_resize(images.numpy(), (side, side)))
    assert_close(resize(images, side), expected, atol=1e-4, rtol=0)


def pytorch_attention(ours):
    theirs = torch.nn.MultiheadAttention(16, 4, batch_first=True)
    torch.nn.init.normal_(ours.qkv.weight, std=0.3)
    theirs.in_proj_weight, theirs.out_proj = ours.qkv.weight, ours.output
    return theirs


def test_an_encoder_layer_equals_pytorchs():
    ours, tokens = EncoderLayer(16, 4, bias=False), torch.randn(2, 5, 16)
    theirs = torch.nn.TransformerEncoderLayer(16, 4, 64, 0, "gelu", 1e-6, batch_first=True, norm_first=True)
    theirs.self_attn = pytorch_attention(ours.attend[1])
    theirs.linear1, theirs.linear2 = ours.perceptron[1], ours.perceptron[3]
    assert_close(ours(tokens), theirs(tokens))


def test_an_exchange_moves_the_class_token_alone_by_the_other_branchs_patches():
    exchange, (own, other) = ClassExchange(16, 4), torch.randn(2, 3, 5, 16)
    attention = pytorch_attention(exchange.attention)
    u = exchange.there(own[:, :1])
    z = exchange.norm(torch.cat([u, other[:, 1:]], dim=1))

    result = exchange(own, other)

    assert_close(result[:, :1], exchange.back(u + attention(z[:, :1], z, z)[0]))
    assert torch.equal(result[:, 1:], own[:, 1:])
