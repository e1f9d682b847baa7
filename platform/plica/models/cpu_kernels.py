"""Stand-ins for the two operations that torch trains slowly on a CPU in bf16."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MOST_TOKENS = 512
"""Written-out attention keeps tokens x tokens values for each head, which the fused one spares."""
_LEVELS = 2**16


class CpuKernels(TorchFunctionMode):
    """Inside it, any library's backbone uses these. They differ by rounding and random draws."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _STAND_INS and not _will_be_recomputed():
            func = _STAND_INS[func]
        return func(*args, **(kwargs or {}))


def _will_be_recomputed() -> bool:
    """Activation checkpointing runs a block again in the backward pass, outside the mode."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(False)
    return hooks is not None or not torch.is_grad_enabled()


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


_STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.scaled_dot_product_attention: _attention,
    functional.dropout: _dropout,
}
