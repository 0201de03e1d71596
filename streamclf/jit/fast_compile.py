"""Options that halve numba's compile time and drop its reference counting.

They rest on numba's private parts. `decorators` works without them.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _BitcodeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A callee is linked into its kernel and optimised there, so it needs no machine code."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _BitcodeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


KERNEL_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "_nrt": False}
CALLEE_OPTIONS = KERNEL_OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _CalleeCompiler}
