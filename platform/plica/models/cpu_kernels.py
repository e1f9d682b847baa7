"""Stand-ins for the operations that torch runs slowly on a CPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Kernel = Callable[..., Any]
_MOST_TOKENS = 512
"""Written-out attention keeps tokens x tokens values for each head, which the fused one spares."""
_LEVELS = 2**16
_FEWEST_PRODUCTS = 2**22
"""Below this many in a linear layer, converting its input costs more than it saves."""


class CpuKernels(TorchFunctionMode):
    """Inside it, any library's backbone uses these. They differ by rounding and random draws."""

    def __torch_function__(
        self, func: Kernel, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not torch.is_grad_enabled():
            func = _FOR_SCORING.get(func, func)
        elif func in _FOR_TRAINING and not _will_be_recomputed():
            func = _FOR_TRAINING[func]
        return func(*args, **(kwargs or {}))


def cpu_kernels(device: torch.device) -> AbstractContextManager[Any]:
    return CpuKernels() if device.type == "cpu" else nullcontext()


def _will_be_recomputed() -> bool:
    """Activation checkpointing runs a block again in the backward pass, outside the mode."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """In fp32 torch calls MKL, which on AMD's processors has half of oneDNN's speed."""
    plain = input.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    large = weight.ndim == 2 and input.numel() * len(weight) >= _FEWEST_PRODUCTS
    if plain and large and torch.backends.mkldnn.is_available():
        rows = input.reshape(-1, input.shape[-1]).to_mkldnn()
        return functional.linear(rows, weight, bias).to_dense().view(*input.shape[:-1], -1)
    return functional.linear(input, weight, bias)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """The fused kernel's backward pass takes up to four times as long as these matrix products."""
    if is_causal or enable_gqa or key.shape[-2] > _MOST_TOKENS:
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if attn_mask is not None:
        bias = attn_mask if attn_mask.is_floating_point() else attn_mask.float().log()
        # Finite, so that a row with nothing to attend to gives no NaN.
        scores = scores + bias.to(scores.dtype).clamp(min=torch.finfo(scores.dtype).min / 2)
    return _dropout(scores.softmax(dim=-1), dropout_p) @ value


def _dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Drawing random numbers is most of dropout's cost, so each 64-bit draw serves four values."""
    if not training or not 0 < p < 1:
        return functional.dropout(input, p, training, inplace)
    draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: input.numel()].view(input.shape)
    factors = (levels >= int(p * _LEVELS) - _LEVELS // 2).to(input.dtype).div_(1 - p)
    return input.mul_(factors) if inplace else input * factors


_FOR_SCORING: dict[Kernel, Kernel] = {functional.linear: _linear}
_FOR_TRAINING: dict[Kernel, Kernel] = {
    functional.scaled_dot_product_attention: _attention,
    functional.dropout: _dropout,
}
