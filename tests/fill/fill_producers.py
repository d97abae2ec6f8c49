"""DLPack producers that NumPy and PyTorch cannot play."""

import ctypes
from typing import ClassVar

_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Relabelled:
    """Exports an array with some fields of its DLManagedTensorVersioned overwritten."""

    COPIED, PADDED = 2, 4
    FIELDS: ClassVar = {
        "major": (0, ctypes.c_uint32),
        "flags": (24, ctypes.c_uint64),
        "device_type": (40, ctypes.c_int32),
        "code": (52, ctypes.c_uint8),
        "bits": (53, ctypes.c_uint8),
    }

    def __init__(self, array, **fields):
        self.array, self.fields = array, fields

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        address = _pointer_of(capsule, b"dltensor_versioned")
        for name, value in self.fields.items():
            offset, kind = self.FIELDS[name]
            kind.from_address(address + offset).value = value
        return capsule


class Legacy:
    """Knows only the protocol from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()
