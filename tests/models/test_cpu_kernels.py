import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from plica.models.cpu_kernels import CpuKernels

PADDING = (torch.arange(9) < torch.tensor([[9], [4]]))[:, None, None]


def attend(heads=4, **settings):
    """The output, and the gradients of the query, key and value."""
    torch.manual_seed(0)
    given = [torch.randn(2, count, 9, 8, requires_grad=True) for count in (4, heads, heads)]
    output = functional.scaled_dot_product_attention(*given, **settings)
    return output, *torch.autograd.grad(output, given, torch.randn_like(output))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scale": 1.0},
        {"attn_mask": PADDING},
        {"attn_mask": torch.linspace(-3, 3, 81).view(9, 9).masked_fill(~PADDING, -torch.inf)},
        {"is_causal": True},
        {"enable_gqa": True, "heads": 2},
    ],
)
def test_attention_and_its_gradients_are_torchs(settings):
    expected = attend(**settings)
    with CpuKernels():
        torch.testing.assert_close(attend(**settings), expected)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("shape", [(3, 256), (256, 256), (2, 256, 256), (2, 1, 3, 1, 256, 64)])
def test_scoring_gives_torchs_linear_layer(shape, bias):
    layer, strided = torch.nn.Linear(shape[-2], 128, bias), torch.randn(shape).mT
    with torch.inference_mode():
        expected = layer(strided)
        with CpuKernels():
            torch.testing.assert_close(layer(strided), expected)


def test_a_row_with_nothing_to_attend_to_is_finite():
    with CpuKernels(), torch.autocast("cpu", torch.bfloat16):
        results = attend(attn_mask=torch.zeros(9, 9, dtype=torch.bool))
    assert all(result.isfinite().all() for result in results)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_recomputed_block_drops_the_same_values_again(reentrant):
    ones = torch.ones(1000, requires_grad=True)
    with CpuKernels():
        dropped = checkpoint(torch.nn.Dropout(0.5), ones, use_reentrant=reentrant)
    dropped.sum().backward()
    assert ones.grad.equal(dropped)


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(chance):
    ones, dropout = torch.ones(100_001, 3), torch.nn.Dropout(chance)
    torch.manual_seed(0)
    torchs = dropout(ones)
    with CpuKernels():
        torch.manual_seed(0)
        dropped = dropout(ones)
        torch.manual_seed(0)
        assert dropout(ones).equal(dropped)
        assert dropout.eval()(ones).equal(ones)
    assert not dropped.equal(torchs)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - chance)])
    for quarter in range(4):  # each part of a draw
        share = (dropped.flatten()[quarter::4] == 0).float().mean()
        assert share == pytest.approx(chance, abs=0.01)
