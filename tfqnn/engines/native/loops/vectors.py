"""A Numba type for one SIMD register of floats, so that a loop reads as its formula on every CPU.

`+`, `-`, `*` and `/` work lane by lane, and with a number on either side. `vectors(array, first)` points into an array,
and indexing that pointer loads or stores a whole vector. Nothing checks bounds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from tfqnn.engines.machine import MACHINE

# Stand-ins for annotations: these exist only inside compiled code.
Vector: TypeAlias = Any
Pointer: TypeAlias = Any
# Numba drops an intrinsic's first argument, which a type checker cannot know.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, element: types.Float) -> None:
        self.element, self.lanes = element, 8 * MACHINE.vector_bytes // element.bitwidth
        super().__init__(name=f"Vector({self.lanes} x {element})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, sources: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(sources)), sources))


def _bits_of(lanes: int) -> list[int]:
    """Those that a lane's number can have."""
    return [2**power for power in range(lanes.bit_length() - 1)]


def _as_vector(context: Any, builder: Any, value: Any, own_type: types.Type, vector: _VectorType) -> Any:
    if own_type == vector:
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, own_type, vector.element), _INDEX(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def result_type(context: Any) -> Callable[..., Any]:
        return lambda left, right: next((side for side in (left, right) if isinstance(side, _VectorType)), None)

    @lower_builtin(function, _VectorType, _VectorType)
    @lower_builtin(function, _VectorType, types.Number)
    @lower_builtin(function, types.Number, _VectorType)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(arguments, signature.args, strict=True)
        left, right = (_as_vector(context, builder, value, own, signature.return_type) for value, own in typed)
        # A product and a sum may fuse, but nothing is reordered, and a NaN stays a NaN.
        return getattr(builder, instruction)(left, right, flags=("contract", "nsz"))


for _name in ("add", "sub", "mul"):
    _define_operator(getattr(operator, _name), f"f{_name}")
    _define_operator(getattr(operator, f"i{_name}"), f"f{_name}")
_define_operator(operator.truediv, "fdiv")


def _pointer_to(element: types.Type, source: types.Type) -> tuple[Any, Callable[..., Any]]:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, offset = arguments
        if isinstance(source, types.Array):
            start = context.make_array(source)(context, builder, start).data
        return builder.gep(builder.bitcast(start, context.get_value_type(signature.return_type)), [offset])

    return types.CPointer(element)(source, types.int64), lower


def _element_of(source: types.Type) -> types.Type:
    return source.dtype.element if isinstance(source.dtype, _VectorType) else source.dtype


@intrinsic
def vectors(context: Any, source: Any, first: Any) -> Any:
    """Points at a vector of an aligned array, or that many vectors past a pointer."""
    return _pointer_to(_VectorType(_element_of(source)), source)


@intrinsic
def numbers(context: Any, source: Any, first: Any) -> Any:
    """Points at a single number of an array, or that many numbers past a pointer."""
    return _pointer_to(_element_of(source), source)


@intrinsic
def lanes_of(context: Any, source: Any) -> Any:
    """How many of an array's or a pointer's numbers make a vector."""
    lanes = _VectorType(_element_of(source)).lanes
    return types.int64(source), lambda context, *_: context.get_constant(types.int64, lanes)


@intrinsic
def filled(context: Any, source: Any, value: Any) -> Any:
    """A vector, of the kind that `source` holds, with the value in every lane."""
    vector = _VectorType(_element_of(source))
    return vector(source, value), lambda context, builder, _, given: _as_vector(
        context, builder, given[1], value, vector
    )


@intrinsic
def lane(context: Any, vector: Any, index: Any) -> Any:
    return vector.element(vector, types.int64), lambda context, builder, _, given: builder.extract_element(*given)


@intrinsic
def total(context: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,), half = arguments, vector.lanes // 2
        while half:
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, [index ^ half for index in range(vector.lanes)]))
            half //= 2
        return builder.extract_element(sums, _INDEX(0))

    return vector.element(vector), lower


@intrinsic
def square_root(context: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own, name = arguments[0].type, f"llvm.sqrt.v{vector.lanes}f{vector.element.bitwidth}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(own, [own]), name), arguments
        )

    return vector(vector), lower


@intrinsic
def flip_lanes(context: Any, several: Any, mask: Any) -> Any:
    """In each of a tuple of vectors, lane i takes the value of lane i ^ mask."""
    lanes = several.dtype.lanes

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = cgutils.alloca_once_value(builder, arguments[0])
        for bit in _bits_of(lanes):
            with builder.if_then(cgutils.is_true(builder, builder.and_(arguments[1], arguments[1].type(bit)))):
                before = cgutils.unpack_tuple(builder, builder.load(result))
                after = [_shuffle(builder, each, each, [index ^ bit for index in range(lanes)]) for each in before]
                builder.store(cgutils.pack_array(builder, after), result)
        return builder.load(result)

    return several(several, types.int64), lower


@intrinsic
def transpose(context: Any, square: Any) -> Any:
    """Transposes, in place, the square of numbers that starts at the pointer: as many vectors as each has lanes."""
    lanes = square.dtype.lanes

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = [cgutils.gep(builder, arguments[0], row) for row in range(lanes)]
        rows = [builder.load(place) for place in places]
        # Each round swaps one bit of the lane's number with the same bit of the vector's.
        for bit in _bits_of(lanes):
            low = [lanes + (index ^ bit) if index & bit else index for index in range(lanes)]
            high = [lanes + index if index & bit else index ^ bit for index in range(lanes)]
            pairs = [(rows[row & ~bit], rows[row | bit]) for row in range(lanes)]
            rows = [_shuffle(builder, *pair, high if row & bit else low) for row, pair in enumerate(pairs)]
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place)

    return types.void(square), lower


@intrinsic
def trailing_zeros(context: Any, number: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, given: builder.cttz(given[0], cgutils.true_bit)


@intrinsic
def parity(context: Any, number: Any) -> Any:
    """1 if an odd number of its bits are set, else 0."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.and_(builder.ctpop(arguments[0]), context.get_constant(types.int64, 1))

    return types.int64(types.int64), lower
