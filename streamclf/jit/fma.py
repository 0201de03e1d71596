"""The processor's fused multiply-add, which numba does not offer to kernels."""

from typing import Any

from numba import extending, types


@extending.intrinsic  # type: ignore[untyped-decorator]
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute `a * b + c` with a single rounding."""
    return types.float64(a, b, c), lambda _context, builder, _type, args: builder.fma(*args)
