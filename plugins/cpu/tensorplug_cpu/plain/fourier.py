"""RFFT and IRFFT. Their lowerings take a complex transform, which is twice the work."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tensorplug as tp


def build_rfft(params: Mapping[str, Any], specs: Sequence[tp.TensorSpec], threads: int) -> Any:
    (x, length), dtype = specs, params["outputs"][0].dtype
    if length.constant is None or x.dtype.char not in "fd":
        return NotImplemented
    size = length.constant.value.item()
    return lambda x, _: np.fft.rfft(x, size).astype(dtype, copy=False)


def build_irfft(params: Mapping[str, Any], specs: Sequence[tp.TensorSpec], threads: int) -> Any:
    result = params["outputs"][0]
    return lambda z, _: np.fft.irfft(z, result.shape[-1]).astype(result.dtype, copy=False)
