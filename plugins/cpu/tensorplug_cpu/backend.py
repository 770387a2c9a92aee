"""Storage in numpy arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import tensorplug as tp


class ComplexParts(NamedTuple):
    real: tp.Array
    imag: tp.Array

    def merged(self) -> tp.Array:
        values = np.empty(self.real.shape, np.complex64)
        values.real, values.imag = self
        return values


class CpuBackend(tp.Backend):
    host_memory = True

    def write(self, data_id: tp.DataId, values: tp.Array) -> None:
        if values is None:
            raise tp.Error("CpuBackend.write(): values can not be None")
        array = np.asarray(values)
        if array.dtype == np.complex64:
            self.data.set(data_id, ComplexParts(array.real.copy(), array.imag.copy()))
        else:
            self.data.set(data_id, array.copy())

    def read_sync(self, data_id: tp.DataId) -> tp.Array:
        record: tp.Array | ComplexParts = self.data.get(data_id)
        return record.merged() if isinstance(record, ComplexParts) else record.copy()

    def unwrap(self, data_id: tp.DataId) -> tp.Array:
        record: tp.Array | ComplexParts = self.data.get(data_id)
        return record.merged() if isinstance(record, ComplexParts) else record

    def wrap(self, buffer: tp.Array) -> tp.DataId:
        key = tp.DataId()
        self.data.set(key, buffer)
        return key
