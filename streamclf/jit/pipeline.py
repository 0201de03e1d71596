"""The stages that turn a kernel into machine code: numba's, less the work that no kernel needs."""

from types import SimpleNamespace
from typing import Any, ClassVar

from llvmlite import binding as llvm
from numba import extending, types
from numba.core import codegen, compiler, ir, typed_passes, typing, untyped_passes
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.cpython import builtins

from streamclf.jit import unboxing  # noqa: F401 (it registers itself)
from streamclf.jit.lowering import DirectLower


class _MemoisedTyping(typing.Context):  # type: ignore[misc]
    """A view of numba's typing context that resolves each operator and call only once."""

    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self.__dict__ = context.__dict__

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(function, types.Dispatcher):  # Or each constant would get its own copy.
            arguments = tuple(map(types.unliteral, arguments))
        elif not keywords and all(isinstance(kind, types.Type) for kind in arguments):
            key = function, *arguments
            if self._signatures.get(key) is None:
                self._signatures[key] = super().resolve_function_type(function, arguments, {})
            return self._signatures[key]
        return super().resolve_function_type(function, arguments, keywords)


def _spread(of_tuple: Any) -> Any:
    """Turn an intrinsic that takes a tuple into one that takes its items."""

    def of_items(context: Any, *items: Any) -> Any:
        return of_tuple._defn(context, types.StarArgTuple.from_types(items))

    return extending.intrinsic(of_items)


@register_pass(mutates_CFG=False, analysis_only=False)
class _InlineMinMax(FunctionPass):  # type: ignore[misc]
    """numba would compile `min` and `max` to machine code for each mix of argument types."""

    _name = "streamclf_inline_min_max"
    _least, _greatest = _spread(builtins.min_vararg), _spread(builtins.max_vararg)

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                callee = state.func_ir._definitions[call.func.name][0]
                function = callee.value if isinstance(callee, ir.Global) else None
                if len(call.args) > 1 and (function is min or function is max):
                    callee.value = self._least if function is min else self._greatest
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "streamclf_lowering"
    lowering_class = DirectLower


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    _InlineMinMax,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.InlineOverloads,
    typed_passes.AnnotateTypes,
    _Lowering,
    typed_passes.NoPythonBackend,
)
"""numba's passes, less those for closures, array expressions, literals and freeing variables."""


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy up. numba would optimise each function in full, and again in its kernel."""
        module.data_layout = self._codegen._data_layout
        tidying = llvm.create_new_module_pass_manager()
        tidying.add_sroa_pass()
        tidying.add_instruction_combine_pass()
        tidying.add_simplify_cfg_pass()
        tidying.run(module, self._codegen._pass_builder())


class _BitcodeLibrary(_KernelLibrary):
    """A callee is linked into its kernel and optimised there, so it needs no machine code."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    library = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        pipeline = PassManager("kernel")
        for stage in _PASSES:
            pipeline.add_pass(stage)
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.typingctx = _MemoisedTyping(state.typingctx)
        state.library = self.library(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(function)


class CalleeCompiler(KernelCompiler):
    library = _BitcodeLibrary
