"""Short cuts in numba's translation of a typed function to LLVM's instructions."""

from collections import Counter
from functools import cache
from types import SimpleNamespace
from typing import Any

from llvmlite import ir as llvm_ir
from numba import types
from numba.core import cgutils, ir, lowering
from numba.np import arrayobj


@cache
def _resolved(context: Any, operator: Any, operands: tuple[Any, ...]) -> tuple[Any, Any]:
    """Give an operator's type, and its signature for operands of these types."""
    function = context.resolve_value_type(operator)
    return function, function.get_call_type(context, operands, {})


def _indexes_an_item(array: Any, index: Any) -> bool:
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    is_whole = all(isinstance(kind, types.Integer) for kind in indices)
    return isinstance(array, types.Array) and is_whole and len(indices) == array.ndim


class DirectLower(lowering.Lower):  # type: ignore[misc]
    """It gives the results that numba would, from far fewer instructions."""

    def _find_singly_assigned_variable(self) -> None:
        """What only the first block assigns, such as an argument, needs no place on the stack."""
        super()._find_singly_assigned_variable()
        assigned = [
            [assignment.target.name for assignment in self.blocks[label].find_insts(ir.Assign)]
            for label in sorted(self.blocks)
        ]
        counts = Counter(name for names in assigned for name in names)
        self._singly_assigned_vars |= {name for name in assigned[0] if counts[name] == 1}

    def lower_function_body(self) -> Any:
        """Forbid the unrolling of loops whose length is not known.

        Most take a few turns, and the loop for the remainder adds a misjudged branch and more code.
        """
        entry = super().lower_function_body()
        hint = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        loop = llvm_ir.MDValue(self.module, (), name=str(len(self.module.metadata)))
        loop.operands = loop, hint  # LLVM knows a loop's hints by this reference to themselves.
        for block in self.function.blocks:
            if block.terminator and block.terminator.opname == "br":
                block.terminator.set_metadata("llvm.loop", loop)
        return entry

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if expression.op == "iternext":
            iterator = self.typeof(expression.value.name)
            if iterator == types.range_iter64_type:
                return self._next_in_range(kind, iterator, self.loadvar(expression.value.name))
        return super().lower_expr(kind, expression)

    def _next_in_range(self, kind: Any, iterator: Any, value: Any) -> Any:
        """Promise that the counter cannot overflow, so LLVM sees when it is no negative index."""
        context, builder = self.context, self.builder
        state, result = (
            context.make_helper(builder, iterator, value),
            context.make_helper(builder, kind),
        )
        left, counter = builder.load(state.count), builder.load(state.iter)
        result.first, result.second = counter, builder.icmp_signed(">", left, left.type(0))
        builder.store(builder.sub(left, left.type(1), flags=["nsw"]), state.count)
        builder.store(builder.add(counter, state.step, flags=["nsw"]), state.iter)
        return result._getvalue()

    def lower_binop(self, kind: Any, call: Any, operator: Any) -> Any:
        """numba would type each operation again. Only a constant power needs its other work."""
        if call.static_rhs is not ir.UNDEFINED or call.static_lhs is not ir.UNDEFINED:
            return super().lower_binop(kind, call, operator)
        context, typed = self.context, self.fndesc.calltypes[call]
        function, signature = _resolved(context.typing_context, operator, typed.args)
        operands = tuple(map(self._cast_var, (call.lhs, call.rhs), typed.args))
        result = context.get_function(function, signature)(self.builder, operands)
        return context.cast(self.builder, result, typed.return_type, kind)

    def lower_getitem(self, kind: Any, call: Any, array: Any, index: Any, signature: Any) -> Any:
        if not _indexes_an_item(*signature.args):
            return super().lower_getitem(kind, call, array, index, signature)
        item = self._item(array, index, signature)
        loaded = arrayobj.load_item(self.context, self.builder, signature.args[0], item)
        return self.context.cast(self.builder, loaded, signature.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        array_kind, index_kind, value_kind = signature.args
        if not _indexes_an_item(array_kind, index_kind):
            return super().lower_setitem(array, index, value, signature)
        given = self._cast_var(value, value_kind)
        stored = self.context.cast(self.builder, given, value_kind, array_kind.dtype)
        item = self._item(array, index, signature)
        if isinstance(array_kind.dtype, types.Record):  # numba would copy it byte by byte.
            size = cgutils.intp_t(array_kind.dtype.size)
            return cgutils.raw_memmove(self.builder, item, stored, size, 1)
        return arrayobj.store_item(self.context, self.builder, array_kind, stored, item)

    def _item(self, array: Any, index: Any, signature: Any) -> Any:
        """Point to an item. numba would first type the call again, and copy the array's header."""
        context, builder, (kind, index_kind, *_) = self.context, self.builder, signature.args
        model, header = context.data_model_manager[kind], self._cast_var(array, kind)
        parts = {name: model.get(builder, header, name) for name in ("data", "shape", "strides")}
        kinds, indices = [index_kind], [self._cast_var(index, index_kind)]
        if isinstance(index_kind, types.BaseTuple):
            kinds, indices = list(index_kind), cgutils.unpack_tuple(builder, indices[0])
        view, checks = SimpleNamespace(**parts), context.enable_boundscheck
        return arrayobj.basic_indexing(context, builder, kind, view, kinds, indices, checks)[0]
