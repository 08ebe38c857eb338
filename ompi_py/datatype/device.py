"""Arrays that offer DLPack or the CUDA array interface. mpi4py checks them, and finds their memory."""

from __future__ import annotations

import ctypes
import sys
from typing import Any, NamedTuple

import numpy
from mpi4py import MPI

_CPU = 1
_HOST_DEVICES = (_CPU, 3, 11)  # DLPack's numbers. The others are the pinned host memory of CUDA and of ROCm.
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_FORMATS: dict[tuple[str, float], str] = {
    (dtype.kind, dtype.itemsize): dtype.char for dtype in map(numpy.dtype, "?bhilBHILefdgFDG")
}
_NATIVE_ORDER = "|<" if sys.byteorder == "little" else "|>"

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("dimensions", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


class DeviceArray(NamedTuple):
    memory: MPI.buffer
    is_on_device: bool
    format: str


def offers_array_protocol(candidate: object) -> bool:
    return hasattr(candidate, "__dlpack__") or hasattr(candidate, "__cuda_array_interface__")


def _format(kind: str, item_size: float) -> str:
    return _FORMATS.get((kind, item_size), "B")  # Bytes, for what is no number that MPI knows.


def is_on_device(buffer: object) -> bool:
    """Whether it is, or views, an MPI.buffer whose memory mpi4py would not let the CPU read."""
    while isinstance(buffer, MPI.buffer | memoryview):
        if isinstance(buffer, MPI.buffer):
            try:
                buffer[:0]
            except BufferError:
                return True
        buffer = buffer.obj
    return False


def _export(array: Any, device: int) -> object:
    """A capsule, which frees its tensor when it goes."""
    options = {} if device == _CPU else {"stream": -1}  # Nothing is read, so no stream is waited for.
    try:
        return array.__dlpack__(max_version=(1, 0), copy=False, **options)
    except TypeError:  # Before DLPack 1.0.
        return array.__dlpack__(**options)


def _format_in(capsule: object) -> str:
    name = _capsule_name(capsule)
    tensor = _TensorHead.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])
    kind = _DLPACK_KINDS.get(tensor.code, "")
    if tensor.lanes != 1:
        kind = "c" if (kind, tensor.lanes) == ("f", 2) else ""
    return _format(kind, tensor.bits * tensor.lanes / 8)


def _from_dlpack(array: Any, memory: MPI.buffer, with_format: bool) -> DeviceArray:
    device, _ = array.__dlpack_device__()
    code = "B"
    if with_format:  # mpi4py 4.0 keeps the array, and later ones the capsule.
        code = _format_in(_export(array, device) if memory.obj is array else memory.obj)
    return DeviceArray(memory, device not in _HOST_DEVICES, code)


def _from_cuda(array: Any, memory: MPI.buffer, with_format: bool) -> DeviceArray:
    typestr = array.__cuda_array_interface__["typestr"]
    if with_format and typestr[0] not in _NATIVE_ORDER:
        raise BufferError(
            f"__cuda_array_interface__: typestr {typestr!r} is not in this machine's byte order"
        )
    return DeviceArray(memory, True, _format(typestr[1], int(typestr[2:])))


def open_by_protocol(array: Any, writable: bool, with_format: bool) -> DeviceArray:
    memory = MPI.buffer.frombuffer(array, readonly=not writable)
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        try:
            return _from_dlpack(array, memory, with_format)
        except NotImplementedError:  # mpi4py has then gone on to the other interface too.
            pass
    return _from_cuda(array, memory, with_format)
