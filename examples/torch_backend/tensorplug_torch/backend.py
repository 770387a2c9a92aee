"""Storage. Kernels are handed torch tensors, by way of `unwrap` and `wrap`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

import tensorplug as tp

_NAMES = "bool uint8 int8 int16 int32 int64 float32 float64 complex64 complex128"
DTYPES = {np.dtype(name): getattr(torch, name) for name in _NAMES.split()}
"""The types that torch computes in as numpy does. The rest are kept as numpy arrays."""


class TorchBackend(tp.Backend):
    def __init__(self, device: str) -> None:
        self.device = torch.device(device)

    def write(self, data_id: tp.DataId, values: tp.Array) -> None:
        if values is None:
            raise tp.Error("TorchBackend.write(): values can not be None")
        array = np.asarray(values)
        self.data.set(data_id, self.tensor(array) if array.dtype in DTYPES else array.copy())

    def read_sync(self, data_id: tp.DataId) -> tp.Array:
        record = self.data.get(data_id)
        return (record.numpy(force=True) if torch.is_tensor(record) else record).copy()

    def unwrap(self, data_id: tp.DataId) -> Any:
        return self.data.get(data_id)

    def wrap(self, buffer: Any) -> tp.DataId:
        key = tp.DataId()
        self.data.set(key, buffer)
        return key

    def supports(self, dtype: np.dtype[Any]) -> bool:
        return dtype in DTYPES

    def describe(self) -> str:
        return f"PyTorch {torch.__version__}, {self.device}"

    def tensor(self, values: Any) -> torch.Tensor:
        return torch.from_numpy(np.array(values, order="C")).to(self.device)
