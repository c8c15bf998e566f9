"""The ops that PyTorch spells out for Kerf while it traces.

Tracing each part takes time, so an op that models use often has a mapping instead.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from .values import DATA_TYPES

_NAMES = """
    _batch_norm_no_update _batch_norm_with_update_functional _euclidean_dist
    _fused_rms_norm_backward _native_batch_norm_legit _native_batch_norm_legit_functional
    _prelu_kernel _prelu_kernel_backward _reshape_alias _unsafe_masked_index
    _unsafe_masked_index_put_accumulate _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d _weight_norm_interface addr affine_grid_generator alias_copy aminmax
    batch_norm_backward binary_cross_entropy_backward
    binary_cross_entropy_with_logits block_diag celu channel_shuffle col2im count_nonzero
    cudnn_batch_norm cudnn_batch_norm_backward deg2rad diag_embed diagonal_backward diagonal_copy
    elu_backward expand_copy eye frac glu glu_backward grid_sampler_2d hardshrink
    hardsigmoid_backward hardswish_backward hardtanh_backward heaviside huber_loss
    huber_loss_backward im2col index_fill isneginf isposinf leaky_relu_backward lerp linalg_cross
    log_sigmoid_backward log_sigmoid_forward logaddexp logaddexp2 logit logit_backward
    logsumexp mish_backward mse_loss mse_loss_backward nan_to_num nansum narrow_copy native_batch_norm
    native_batch_norm_backward native_dropout_backward native_group_norm_backward
    nll_loss2d_backward nll_loss2d_forward nll_loss_backward nll_loss_forward norm permute_copy
    pixel_shuffle pixel_unshuffle rad2deg reflection_pad1d_backward reflection_pad2d_backward
    reflection_pad3d_backward renorm roll rot90 select_backward sigmoid_backward silu_backward sinc
    slice_backward smooth_l1_loss smooth_l1_loss_backward soft_margin_loss soft_margin_loss_backward
    softplus_backward softshrink softshrink_backward special_entr special_xlog1py
    split_with_sizes_copy squeeze_copy t_copy tanh_backward threshold trace transpose_copy
    unfold_backward unfold_copy unsqueeze_copy upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    xlogy
"""


def _where_kerf_has_the_types(op: OpOverload) -> Callable[..., Any]:
    """An op that stays in PyTorch is faster whole."""
    decomposition = decomposition_table[op]
    # PyTorch's kernels round blends of integers otherwise than its decompositions.
    blends = op.__name__.startswith("upsample_") and "nearest" not in op.__name__

    def decompose(*args: Any, **kwargs: Any) -> Any:
        if blends and not args[0].is_floating_point():
            return NotImplemented
        for leaf in tree_leaves((args, kwargs)):
            dtype = leaf.dtype if isinstance(leaf, torch.Tensor) else leaf
            if isinstance(dtype, torch.dtype) and dtype not in DATA_TYPES:
                return NotImplemented
        return decomposition(*args, **kwargs)

    return decompose


@functools.cache
def _table() -> dict[Any, Callable[..., Any]]:
    packets = {getattr(torch.ops.aten, name, None) for name in _NAMES.split()}
    return {
        op: _where_kerf_has_the_types(op)
        for op in decomposition_table
        if isinstance(op, OpOverload) and op.overloadpacket in packets and not op._schema.is_mutable
    }


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A table for AOTAutograd, which the caller may change."""
    return dict(_table())
