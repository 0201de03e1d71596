"""Options that compile in under half of numba's time, and drop its reference counting.

They rest on numba's private parts, as `pipeline`, `lowering` and `unboxing` do. `decorators` works
without.
"""

from typing import Any

from numba import extending, types
from numba.core.datamodel import models

from streamclf.jit.structs import is_ours


class _WholeTupleModel(models.TupleModel):  # type: ignore[misc]
    """A named tuple is one argument. numba would take it apart, into seven for each array."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@extending.register_model(types.NamedTuple)  # type: ignore[untyped-decorator]
def _named_tuple_model(manager: Any, kind: Any) -> Any:
    return (_WholeTupleModel if is_ours(kind) else models.TupleModel)(manager, kind)


def _kernel_compiler(*arguments: Any) -> Any:
    from streamclf.jit.pipeline import KernelCompiler  # A run that compiles nothing is spared it.

    return KernelCompiler(*arguments)


def _callee_compiler(*arguments: Any) -> Any:
    from streamclf.jit.pipeline import CalleeCompiler

    return CalleeCompiler(*arguments)


KERNEL_OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "pipeline_class": _kernel_compiler,
}
CALLEE_OPTIONS = KERNEL_OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _callee_compiler}
