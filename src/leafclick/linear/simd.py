"""A vector of floats for numba kernels, with arithmetic, a gather and a scatter.

The compiler will not vectorize a loop that writes through an index, since two indexes may be equal.
LLVM maps these vectors onto whatever registers the processor has, and every lane is rounded as a
scalar would be. numba's cache misses changes to this file: touch its importers after one.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import float64, int64, types, uint32
from numba.core.cgutils import get_or_insert_function
from numba.core.typing.templates import ConcreteTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

LANES = 8
Vector = Any  # for annotations; it exists inside kernels only

_INDEX = ir.IntType(32)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_SINGLES = ir.VectorType(ir.FloatType(), LANES)
_PAIR = ir.VectorType(ir.DoubleType(), 2)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")
_STATE, _PLACES = float64[:, ::1], uint32[::1]
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _builtin(result: Any, *arguments: Any, name: Any = None) -> Callable[[Any], Any]:
    """Let kernels call a function that emits LLVM code, under its own name or an operator's.

    It gets the builder, and then the arguments: of an array, the pointer to its data.
    """

    def register(emit: Any) -> Any:
        class Template(ConcreteTemplate):
            key, cases = name or emit, [signature(result, *arguments)]

        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            unpacked = (
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(arguments, values, strict=True)
            )
            return emit(builder, *unpacked)

        infer_global(Template.key, types.Function(Template))
        lower_builtin(Template.key, *arguments)(lower)
        return emit

    return register


@_builtin(_VECTOR, float64)
def broadcast(builder: Any, number: Any) -> Any:
    """The number in every lane."""
    return _repeated(builder, number)


@_builtin(_VECTOR, _VECTOR, float64)
def at_least(builder: Any, vector: Any, floor: Any) -> Any:
    floor = _repeated(builder, floor)
    return builder.select(builder.fcmp_ordered(">", floor, vector), floor, vector)


@_builtin(_VECTOR, _VECTOR)
def sqrt(builder: Any, vector: Any) -> Any:
    return _call(builder, f"llvm.sqrt.v{LANES}f64", vector)


@_builtin(_VECTOR, _VECTOR)
def sqrt32(builder: Any, vector: Any) -> Any:
    """The square root in single precision, which is quicker."""
    root = _call(builder, f"llvm.sqrt.v{LANES}f32", builder.fptrunc(vector, _SINGLES))
    return builder.fpext(root, _DOUBLES)


@_builtin(_VECTOR, _VECTOR, int64)
def first(builder: Any, vector: Any, count: Any) -> Any:
    """The first `count` lanes, and zero in the others."""
    counts = _repeated(builder, count)
    kept = builder.icmp_signed("<", counts.type(list(range(LANES))), counts)
    return builder.select(kept, vector, _DOUBLES(None))


@_builtin(float64, _VECTOR)
def total(builder: Any, vector: Any) -> Any:
    lanes = [builder.extract_element(vector, _INDEX(lane)) for lane in range(LANES)]
    while len(lanes) > 1:
        lanes = list(map(builder.fadd, lanes[::2], lanes[1::2]))
    return lanes[0]


@_builtin(_VECTOR, _STATE, int64)
def load(builder: Any, matrix: Any, cell: Any) -> Any:
    """The cells from this one on, counting row by row."""
    start = builder.bitcast(builder.gep(matrix, [cell]), _DOUBLES.as_pointer())
    return builder.load(start, align=8)


@_builtin(types.void, _STATE, int64, _VECTOR)
def store(builder: Any, matrix: Any, cell: Any, vector: Any) -> None:
    """Write the cells that `load` reads."""
    start = builder.bitcast(builder.gep(matrix, [cell]), _DOUBLES.as_pointer())
    builder.store(vector, start, align=8)


@_builtin(types.UniTuple(_VECTOR, 2), _STATE, _PLACES, int64)
def gather(builder: Any, state: Any, places: Any, start: Any) -> Any:
    """The two columns of the rows at `places[start : start + LANES]`, which count cells."""
    rows = [builder.load(row, align=8) for row in _rows(builder, state, places, start)]
    even, odd = _joined(builder, rows[::2]), _joined(builder, rows[1::2])
    columns = ir.ArrayType(_DOUBLES, 2)(None)
    for column in range(2):
        lanes = (k + side for k in range(column, LANES, 2) for side in (0, LANES))
        columns = builder.insert_value(columns, _shuffled(builder, even, odd, lanes), column)
    return columns


@_builtin(types.void, _STATE, _PLACES, int64, _VECTOR, _VECTOR)
def scatter(builder: Any, state: Any, places: Any, start: Any, left: Any, right: Any) -> None:
    """Write the two columns that `gather` reads."""
    for lane, row in enumerate(_rows(builder, state, places, start)):
        builder.store(_shuffled(builder, left, right, (lane, LANES + lane)), row, align=8)


def _arithmetic(name: Any, instruction: Any) -> None:
    """An operator on two vectors, or on a vector and a float."""

    def emit(builder: Any, *sides: Any) -> Any:
        return instruction(
            builder, *(s if s.type == _DOUBLES else _repeated(builder, s) for s in sides)
        )

    for sides in (_VECTOR, _VECTOR), (_VECTOR, float64), (float64, _VECTOR):
        _builtin(_VECTOR, *sides, name=name)(emit)


_arithmetic(operator.add, ir.IRBuilder.fadd)
_arithmetic(operator.sub, ir.IRBuilder.fsub)
_arithmetic(operator.mul, ir.IRBuilder.fmul)
_arithmetic(operator.truediv, ir.IRBuilder.fdiv)


def _rows(builder: Any, state: Any, places: Any, start: Any) -> list[Any]:
    places = builder.gep(places, [start])
    found = (builder.load(builder.gep(places, [_INDEX(lane)])) for lane in range(LANES))
    cells = (builder.gep(state, [builder.zext(place, start.type)]) for place in found)
    return [builder.bitcast(cell, _PAIR.as_pointer()) for cell in cells]


def _repeated(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INDEX(0))
    return _shuffled(builder, vector, vector, [0] * LANES)


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [_shuffled(builder, parts[k], parts[k + 1], lanes) for k in range(0, len(parts), 2)]
    return parts[0]


def _shuffled(builder: Any, left: Any, right: Any, lanes: Iterable[int]) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(left, right, ir.VectorType(_INDEX, len(lanes))(lanes))


def _call(builder: Any, name: str, vector: Any) -> Any:
    kind = ir.FunctionType(vector.type, [vector.type])
    return builder.call(get_or_insert_function(builder.module, kind, name), [vector])
