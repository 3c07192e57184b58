"""Reading the pickles in which public benchmarks come, without letting them run code.

A list of allowed NumPy functions is not enough: given a forged type or buffer, NumPy's own constructors
read bytes as pointers. So the pickle only fills inert records, and arrays are built from those afterwards.
"""

import pickle
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.storage import redact


def load_pickle(file: BinaryIO, name: str) -> Any:
    """A pickle of plain containers, numbers, text, bytes and NumPy arrays. Anything else is refused."""
    try:
        return _built(_DataUnpickler(file).load(), {})
    except PseudotrackError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UsageError(f"Cannot read {redact(name)}: {str(error) or type(error).__name__}.") from None


def load_npy(file: BinaryIO, name: str) -> np.ndarray:
    """An .npy file, also one that holds pickled objects."""
    npy = np.lib.format
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        if not read_header(file)[2].hasobject:
            file.seek(0)
            return np.load(file)
    except ValueError as error:
        raise UsageError(f"Cannot read {redact(name)}: {error}.") from None
    return load_pickle(file, name)


class _Record:
    """The arguments and the state that a pickle would have given to a NumPy constructor."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def build(self, done: dict[int, Any]) -> Any:
        raise pickle.UnpicklingError("it holds a bare NumPy class")


class _Type(_Record):
    def build(self, done: dict[int, Any]) -> np.dtype:
        dtype = np.dtype(str(self.arguments[0]))
        if dtype.kind not in "biufSUO":
            raise pickle.UnpicklingError(f"it holds an array of type {dtype}")
        return dtype.newbyteorder(self.state[1])


class _Array(_Record):
    def build(self, done: dict[int, Any]) -> np.ndarray:
        _, shape, type_record, column_major, data = self.state
        dtype = type_record.build(done)
        flat = np.fromiter(_built(data, done), object) if dtype.hasobject else np.frombuffer(data, dtype)
        return flat.reshape(shape, order="F" if column_major else "C")


class _BufferArray(_Record):
    def build(self, done: dict[int, Any]) -> np.ndarray:
        data, type_record, shape, order, *axes = self.arguments
        flat = np.frombuffer(data, type_record.build(done))
        return flat.reshape(shape).transpose(*axes) if order == "K" else flat.reshape(shape, order=order)


class _Scalar(_Record):
    def build(self, done: dict[int, Any]) -> Any:
        type_record, data = self.arguments
        return np.frombuffer(data, type_record.build(done))[0]


def _latin_1(text: str = "", _encoding: str = "") -> bytes:
    """Protocols before 3 write bytes as a call that encodes text."""
    return text.encode("latin-1")


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _Record,
    "mediapy._VideoArray": _Record,  # the subclass of ndarray in which RoboTAP holds its videos
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray.scalar": _Scalar,
    "numpy._core.numeric._frombuffer": _BufferArray,
    "collections.OrderedDict": dict,
    "_codecs.encode": _latin_1,
    "__builtin__.bytes": _latin_1,
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy.core.", "numpy._core."))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is allowed")
        # A new function each time, so that a pickle can set attributes on nothing that outlives it.
        return lambda *arguments: stand_in(*arguments)


def _built(value: Any, done: dict[int, Any]) -> Any:
    """`value` with arrays in place of records. What the pickle shares is built once, and noted in `done`."""
    if not isinstance(value, _Record | dict | list | tuple):
        return value
    if id(value) not in done:
        if isinstance(value, _Record):
            done[id(value)] = value.build(done)
        elif isinstance(value, dict):
            done[id(value)] = {_built(key, done): _built(item, done) for key, item in value.items()}
        else:
            done[id(value)] = type(value)(_built(item, done) for item in value)
    return done[id(value)]
