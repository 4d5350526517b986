"""Short float32 vectors for numba, which compile to the CPU's SIMD instructions.

The inner loops process four chains or sixteen models at once, and numba does not vectorise such short loops. A vector
exists only inside compiled code. It supports `+ - * / < >` with another vector or a scalar; a comparison gives a mask
with 1 or 0 in each lane. `load4`, `load16`, `store` and `add_at` index a C-contiguous float32 array as a flat sequence
of vectors, without bounds checks. Element-wise functions have numpy's names.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, overload, register_model

Vector = Any
# Numba's type stubs do not cover these uses.
intrinsic: Any = extending.intrinsic
njit: Any = numba.njit
config: Any = numba.config

# Decorators for functions that only compiled code calls. Inlined functions must not allocate: they omit reference
# counting, which would cost more than their arithmetic.
compile_function: Any = njit(error_model="numpy")
compile_inline: Any = njit(forceinline=True, error_model="numpy", _nrt=False)

_FLOAT32, _INT32 = ir.FloatType(), ir.IntType(32)
_MANTISSA_BITS = 23
_ALIGNMENT_BYTES = 4
_ALLOW_FMA = ("contract",)
_MIN_EXP_ARGUMENT = -80.0  # keeps results clear of subnormal numbers, which are slow
_MAX_EXP_ARGUMENT = 88.72  # the logarithm of the largest float32


class VectorType(types.Type):
    """The numba type of a vector of `width` float32 lanes."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, ir.VectorType(_FLOAT32, vector_type.width))


def _emit_shuffle(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes)))


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, width: int) -> Any:
    """Emit a vector with a scalar `value` in every lane. A vector is returned unchanged."""
    if isinstance(value_type, VectorType):
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    single_lane = builder.insert_element(ir.VectorType(_FLOAT32, 1)(None), scalar, _INT32(0))
    return _emit_shuffle(builder, single_lane, [0] * width)


def _emit_ldexp(builder: Any, x: Any, exponent: Any) -> Any:
    """Emit x·2^exponent by integer addition to the exponent bits. The result must be a normal number."""
    integer_type = ir.VectorType(_INT32, len(x.type))
    exponent_bits = builder.shl(builder.fptosi(exponent, integer_type), integer_type(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(x, integer_type), exponent_bits), x.type)


def _emit_exponent(builder: Any, x: Any) -> Any:
    """Emit the integer n for which x / 2^n lies between √½ and √2."""
    integer_type = ir.VectorType(_INT32, len(x.type))
    sqrt_half_bits = int(np.float32(0.5**0.5).view(np.int32))
    offset_bits = builder.sub(builder.bitcast(x, integer_type), integer_type(sqrt_half_bits))
    return builder.sitofp(builder.ashr(offset_bits, integer_type(_MANTISSA_BITS)), x.type)


def _emit_is_nonzero(builder: Any, mask: Any) -> Any:
    return builder.fcmp_ordered("!=", mask, mask.type(0.0))


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, width: int) -> Any:
    """Emit a pointer to vector number `index` of `array`."""
    data = context.make_array(array_type)(context, builder, array).data
    first_element = builder.gep(data, [builder.mul(index, index.type(width))])
    return builder.bitcast(first_element, ir.VectorType(_FLOAT32, width).as_pointer())


def _is_contiguous_float32(array_type: Any) -> bool:
    return array_type.dtype == types.float32 and array_type.layout == "C"


def _define_elementwise(emit: Callable[..., Any]) -> Any:
    """Return an intrinsic that broadcasts its scalar arguments and calls `emit(builder, *vectors)`."""

    @intrinsic
    def apply_elementwise(_: Any, *argument_types: Any) -> Any:
        vector_type = next(candidate for candidate in argument_types if isinstance(candidate, VectorType))

        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = []
            for index, argument_type in enumerate(argument_types):
                argument = builder.extract_value(arguments[0], index)
                operands.append(_emit_broadcast(context, builder, argument, argument_type, vector_type.width))
            return emit(builder, *operands)

        return vector_type(types.StarArgTuple.from_types(argument_types)), generate_code

    return apply_elementwise


def _define_operator(operators: Sequence[Any], emit: Callable[..., Any]) -> None:
    """Overload binary `operators` for operands of which at least one is a vector."""
    function = _define_elementwise(emit)

    def select_implementation(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) or isinstance(right, VectorType):
            return lambda left, right: function(left, right)
        return None

    for binary_operator in operators:
        overload(binary_operator, strict=False)(select_implementation)


def _define_llvm_call(name: str) -> Any:
    """Return an intrinsic that calls the unary LLVM intrinsic `name`."""

    def emit_call(builder: Any, x: Any) -> Any:
        signature = ir.FunctionType(x.type, [x.type])
        return builder.call(get_or_insert_function(builder.module, signature, f"llvm.{name}.v{len(x.type)}f32"), [x])

    return _define_elementwise(emit_call)


def _define_load(width: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _emit_address(context, builder, array, arguments[0], arguments[1], width)
            return builder.load(address, align=_ALIGNMENT_BYTES)

        return (VectorType(width)(array, types.intp), generate_code) if _is_contiguous_float32(array) else None

    return load


def _define_full(width: int) -> Any:
    @intrinsic
    def full(_: Any, value: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _emit_broadcast(context, builder, arguments[0], value, width)

        return VectorType(width)(value), generate_code

    return full


def _define_shuffle(lanes: Sequence[int]) -> Any:
    @intrinsic
    def shuffle(_: Any, vector: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _emit_shuffle(builder, arguments[0], lanes)

        return VectorType(len(lanes))(vector), generate_code

    return shuffle


_define_operator([operator.add, operator.iadd], lambda builder, x, y: builder.fadd(x, y, flags=_ALLOW_FMA))
_define_operator([operator.sub, operator.isub], lambda builder, x, y: builder.fsub(x, y, flags=_ALLOW_FMA))
_define_operator([operator.mul, operator.imul], lambda builder, x, y: builder.fmul(x, y, flags=_ALLOW_FMA))
_define_operator([operator.truediv], lambda builder, x, y: builder.fdiv(x, y))
_define_operator([operator.lt], lambda builder, x, y: builder.uitofp(builder.fcmp_ordered("<", x, y), x.type))
_define_operator([operator.gt], lambda builder, x, y: builder.uitofp(builder.fcmp_ordered(">", x, y), x.type))

where = _define_elementwise(lambda builder, mask, x, y: builder.select(_emit_is_nonzero(builder, mask), x, y))
# Like the x86 instructions, these return the second argument if either is NaN. Pass a value second to propagate NaN.
minimum = _define_elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
maximum = _define_elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
sqrt = _define_llvm_call("sqrt")
absolute = _define_llvm_call("fabs")
_rint = _define_llvm_call("rint")
_ldexp = _define_elementwise(_emit_ldexp)
_get_exponent = _define_elementwise(_emit_exponent)

load4, load16 = _define_load(4), _define_load(16)
full4, full16 = _define_full(4), _define_full(16)
repeat = _define_shuffle([lane // 4 for lane in range(16)])  # a b c d -> a a a a b b b b ...
tile = _define_shuffle([lane % 4 for lane in range(16)])  # a b c d -> a b c d a b c d ...
_extract_low8, _extract_high8 = _define_shuffle(range(8)), _define_shuffle(range(8, 16))
_extract_low4, _extract_high4 = _define_shuffle(range(4)), _define_shuffle(range(4, 8))


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Overwrite vector number `index` of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _emit_address(context, builder, array, arguments[0], arguments[1], vector.width)
        builder.store(arguments[2], address, align=_ALIGNMENT_BYTES)

    return (types.void(array, types.intp, vector), generate_code) if _is_contiguous_float32(array) else None


@intrinsic
def pack4(_: Any, lane0: Any, lane1: Any, lane2: Any, lane3: Any) -> Any:
    """Return a vector of four scalars."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_FLOAT32, 4)(None)
        for index, (value, value_type) in enumerate(zip(arguments, signature.args, strict=True)):
            scalar = context.cast(builder, value, value_type, types.float32)
            vector = builder.insert_element(vector, scalar, _INT32(index))
        return vector

    return VectorType(4)(lane0, lane1, lane2, lane3), generate_code


@intrinsic
def extract_lane(_: Any, vector: Any, index: Any) -> Any:
    """Return the scalar in lane `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(vector, types.intp), generate_code


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Return whether any lane of `mask` is set."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits_type = ir.IntType(mask.width)
        bits = builder.bitcast(_emit_is_nonzero(builder, arguments[0]), bits_type)
        return builder.icmp_unsigned("!=", bits, bits_type(0))

    return types.boolean(mask), generate_code


@compile_inline
def sum_quarters(vector: Vector) -> Vector:
    """Return the four-lane sum of the four quarters of a sixteen-lane vector."""
    half = _extract_low8(vector) + _extract_high8(vector)
    return _extract_low4(half) + _extract_high4(half)


@compile_inline
def reduce_min(vector: Vector) -> float:
    """Return the minimum of sixteen lanes."""
    half = minimum(_extract_low8(vector), _extract_high8(vector))
    quarter = minimum(_extract_low4(half), _extract_high4(half))
    return min(extract_lane(quarter, 0), extract_lane(quarter, 1), extract_lane(quarter, 2), extract_lane(quarter, 3))


@compile_inline
def add_at(array: np.ndarray, index: int, vector: Vector) -> None:
    """Add a sixteen-lane `vector` to vector number `index` of `array`."""
    store(array, index, load16(array, index) + vector)


@compile_inline
def exp(x: Vector) -> Vector:
    """Return e^x, with a relative error below 1e-6 and a floor of e^−80. Overflow gives infinity, and NaN gives NaN.

    With x = n·ln 2 + r and |r| ≤ ln 2 / 2, e^x = 2^n·e^r, and e^r is a Taylor polynomial.
    """
    clipped = maximum(x, _MIN_EXP_ARGUMENT)
    n = _rint(clipped * np.log2(np.e))
    r = clipped - n * np.log(2.0)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return where(x < _MAX_EXP_ARGUMENT, _ldexp(series, n), x + np.inf)


@compile_inline
def fast_exp2(x: Vector) -> Vector:
    """Return 2^x for x > −120, with a relative error below 1e-4. Overflow gives infinity, and NaN gives NaN.

    With x = n + r and |r| ≤ 1/2, 2^x = 2^n·2^r, and 2^r is a minimax cubic.
    """
    n = _rint(x)
    r = x - n
    series = 0.99992807 + r * (0.69326099 + r * (0.24261112 + r * 0.05517167))
    return where(x < _MAX_EXP_ARGUMENT * np.log2(np.e), _ldexp(series, n), x + np.inf)


@compile_inline
def log(x: Vector) -> Vector:
    """Return ln x to single precision for x ≥ 1e-37. The result is NaN unless x is positive and finite.

    With x = 2^n·m and √½ ≤ m < √2, ln x = n·ln 2 + 2·artanh(z), where z = (m − 1) / (m + 1).
    """
    n = _get_exponent(x)
    mantissa = _ldexp(x, 0 - n)
    z = (mantissa - 1) / (mantissa + 1)
    z_squared = z * z
    logarithm = n * np.log(2.0) + z * (2 + z_squared * (2 / 3 + z_squared * (2 / 5 + z_squared * (2 / 7))))
    return where(x > 0, where(x < np.inf, logarithm, np.nan), np.nan)
