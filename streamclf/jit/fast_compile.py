"""Options that compile in under half of numba's time, and drop its reference counting.

They rest on numba's private parts, as `pipeline`, `lowering` and `unboxing` do. `decorators` works
without.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.core.registry import cpu_target

from streamclf.jit.structs import is_ours

_WORD_BYTES = 8


class _ByReferenceModel(models.TupleModel):  # type: ignore[misc]
    """A named tuple is passed as a pointer. numba would push seven words for each of its arrays."""

    def get_argument_type(self) -> Any:
        return self.get_value_type().as_pointer()

    def as_argument(self, builder: Any, value: Any) -> Any:
        if (pointer := _address(builder, value)) is None:
            with builder.goto_entry_block():
                pointer = builder.alloca(value.type)
            builder.store(value, pointer)
        return pointer

    def from_argument(self, builder: Any, pointer: Any) -> Any:
        """With these promises LLVM may read a field wherever that is cheapest."""
        size = cpu_target.target_context.get_abi_sizeof(self.get_value_type())
        pointer.attributes.dereferenceable, pointer.attributes.align = size, _WORD_BYTES
        pointer.add_attribute("noalias")
        return builder.load(pointer)


def _address(builder: Any, value: Any) -> Any:
    """Point to a tuple that is an argument, or part of one. It needs no copy: none ever changes."""
    if isinstance(value, ir.LoadInstr) and isinstance(value.operands[0], ir.Argument):
        return value.operands[0]
    if isinstance(value, ir.ExtractValue) and (whole := _address(builder, value.aggregate)):
        return cgutils.gep_inbounds(builder, whole, 0, *value.indices)
    return None


@extending.register_model(types.NamedTuple)  # type: ignore[untyped-decorator]
def _named_tuple_model(manager: Any, kind: Any) -> Any:
    return (_ByReferenceModel if is_ours(kind) else models.TupleModel)(manager, kind)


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
