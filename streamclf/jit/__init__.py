"""Everything that touches numba: the decorators, the struct type, and the SIMD intrinsics."""

from streamclf.jit.decorators import inline, kernel, routine
from streamclf.jit.structs import Bytes, Floats, Ints, Struct, StructArray, int64, struct_dtype

__all__ = [
    "Bytes",
    "Floats",
    "Ints",
    "Struct",
    "StructArray",
    "inline",
    "int64",
    "kernel",
    "routine",
    "struct_dtype",
]
