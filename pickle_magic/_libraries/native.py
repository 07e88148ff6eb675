"""The wrappers that SWIG, cffi and ctypes put around native objects."""

from pickle_magic._libraries.base import InnerPointer

ENTRIES = [
    InnerPointer("*SwigPyObject builtins.PyCapsule _cffi_backend.* _ctypes._Pointer ctypes.c_void_p"),
]
