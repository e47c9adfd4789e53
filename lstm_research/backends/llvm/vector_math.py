"""JAX's elementwise primitives as vector code. Each passes NaN on, and is accurate to a few units in the last place."""

import math
from collections.abc import Callable, Sequence

from llvmlite import ir

from lstm_research.backends.llvm.emitter import INT32, Emitter, Vector

_LN2_HIGH = 0.693145751953125  # so few bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_SMALLEST_NORMAL = 2.0**-126
_CONTRACT = ("contract",)


def _where(emit: Emitter, x: Vector, comparison: str, bound: float, then: Vector, otherwise: Vector) -> Vector:
    return emit.builder.select(emit.builder.fcmp_ordered(comparison, x, emit.constant(bound)), then, otherwise)


def _clamp(emit: Emitter, x: Vector, low: float, high: float) -> Vector:
    x = _where(emit, x, "<", low, emit.constant(low), x)
    return _where(emit, x, ">", high, emit.constant(high), x)


def _fma(emit: Emitter, *terms: Vector | float) -> Vector:
    return emit.intrinsic("fmuladd", *(emit.constant(t) if isinstance(t, int | float) else t for t in terms))


def _polynomial(emit: Emitter, x: Vector, highest_first: Sequence[float]) -> Vector:
    total = emit.constant(highest_first[0])
    for coefficient in highest_first[1:]:
        total = _fma(emit, total, x, coefficient)
    return total


def _split_exponential(emit: Emitter, x: Vector) -> tuple[Vector, Vector, Vector]:
    """Returns (s, r, p) with exp(x) = s (1 + r p). The power of two s is 0 at x = −88, and infinite at 89."""
    builder = emit.builder
    # Adding this rounds to a whole number, and leaves the biased exponent in the lowest bits.
    shifter = 1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS
    shifted = _fma(emit, x, 1 / math.log(2), shifter)
    exponent = builder.fsub(shifted, emit.constant(shifter))
    rest = _fma(emit, exponent, -_LN2_LOW, _fma(emit, exponent, -_LN2_HIGH, x))
    bits = builder.shl(builder.bitcast(shifted, emit.integers), emit.splat(INT32(_MANTISSA_BITS)))
    series = _polynomial(emit, rest, [1 / math.factorial(k) for k in range(7, 0, -1)])
    return builder.bitcast(bits, emit.vector), rest, series


def _exp(emit: Emitter, x: Vector) -> Vector:
    scale, rest, series = _split_exponential(emit, _clamp(emit, x, -88, 89))
    return emit.builder.fmul(scale, _fma(emit, rest, series, 1), flags=_CONTRACT)


def _bounded_expm1(emit: Emitter, x: Vector, high: float) -> Vector:
    scale, rest, series = _split_exponential(emit, _clamp(emit, x, -88, high))
    return _fma(emit, scale, emit.builder.fmul(rest, series), emit.builder.fsub(scale, emit.constant(1)))


def _expm1(emit: Emitter, x: Vector) -> Vector:
    return _where(emit, x, ">", 40, _exp(emit, x), _bounded_expm1(emit, x, 40))


def _logistic(emit: Emitter, x: Vector) -> Vector:
    builder = emit.builder
    one = emit.constant(1)
    return builder.fdiv(one, builder.fadd(_exp(emit, builder.fneg(x)), one, flags=_CONTRACT))


def _tanh(emit: Emitter, x: Vector) -> Vector:
    # Going through expm1 keeps the relative accuracy near zero that 2σ(2x) − 1 loses.
    grown = _bounded_expm1(emit, emit.builder.fadd(x, x), 40)
    return emit.builder.fdiv(grown, emit.builder.fadd(grown, emit.constant(2)))


def _log(emit: Emitter, x: Vector) -> Vector:
    builder = emit.builder
    one = emit.constant(1)
    bits = builder.bitcast(x, emit.integers)
    shift = emit.splat(INT32(_MANTISSA_BITS))
    root_half = 0x3F3504F3  # the bits of √½
    exponent = builder.ashr(builder.sub(bits, emit.splat(INT32(root_half))), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), emit.vector)
    # With the mantissa m in [√½, √2), log m = 2 artanh((m − 1) / (m + 1)) converges in five terms.
    ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
    series = builder.fmul(ratio, _polynomial(emit, builder.fmul(ratio, ratio), [2 / k for k in (9, 7, 5, 3, 1)]))
    result = _fma(emit, builder.sitofp(exponent, emit.vector), math.log(2), series)
    result = _where(emit, x, "<", _SMALLEST_NORMAL, emit.constant(-math.inf), result)
    result = _where(emit, x, "<", 0, emit.constant(math.nan), result)
    return _where(emit, x, "<", math.inf, result, x)


def _log1p(emit: Emitter, x: Vector) -> Vector:
    builder = emit.builder
    one = emit.constant(1)
    total = builder.fadd(x, one)
    lost_to_rounding = builder.fdiv(builder.fsub(x, builder.fsub(total, one)), total)
    result = _log(emit, total)
    return builder.select(_is_finite(emit, result), builder.fadd(result, lost_to_rounding), result)


def _is_finite(emit: Emitter, x: Vector) -> Vector:
    return emit.builder.fcmp_ordered("<", emit.intrinsic("fabs", x), emit.constant(math.inf))


def _sign(emit: Emitter, x: Vector) -> Vector:
    return _where(emit, x, ">", 0, emit.constant(1), _where(emit, x, "<", 0, emit.constant(-1), x))


def _integer_pow(emit: Emitter, x: Vector, power: int) -> Vector:
    if power < 0:
        return emit.builder.fdiv(emit.constant(1), _integer_pow(emit, x, -power))
    if power < 2:
        return x if power else emit.constant(1)
    root = _integer_pow(emit, x, power // 2)
    return emit.builder.fmul(emit.builder.fmul(root, root), _integer_pow(emit, x, power % 2))


def _instruction(name: str, **options: Sequence[str]) -> Callable[..., Vector]:
    return lambda emit, *operands: getattr(emit.builder, name)(*operands, **options)


def _intrinsic(name: str) -> Callable[..., Vector]:
    return lambda emit, *operands: emit.intrinsic(name, *operands)


def _comparison(symbol: str) -> Callable[..., Vector]:
    return lambda emit, a, b: emit.builder.fcmp_ordered(symbol, a, b)


def constant(emit: Emitter, text: str) -> Vector:
    """The value of a graph's `constant` node, from its label."""
    return emit.splat(ir.IntType(1)(int(text == "True"))) if text in ("True", "False") else emit.constant(float(text))


OPERATIONS: dict[str, Callable[..., Vector]] = {
    "add": _instruction("fadd", flags=_CONTRACT),
    "add_any": _instruction("fadd", flags=_CONTRACT),
    "sub": _instruction("fsub", flags=_CONTRACT),
    "mul": _instruction("fmul", flags=_CONTRACT),
    "div": _instruction("fdiv"),
    "neg": _instruction("fneg"),
    "and": _instruction("and_"),
    "or": _instruction("or_"),
    "not": lambda emit, x: emit.builder.xor(x, constant(emit, "True")),
    "abs": _intrinsic("fabs"),
    "sqrt": _intrinsic("sqrt"),
    "max": _intrinsic("maximum"),
    "min": _intrinsic("minimum"),
    "eq": _comparison("=="),
    "lt": _comparison("<"),
    "le": _comparison("<="),
    "gt": _comparison(">"),
    "ge": _comparison(">="),
    "ne": lambda emit, a, b: emit.builder.fcmp_unordered("!=", a, b),
    "select_n": lambda emit, which, if_false, if_true: emit.builder.select(which, if_true, if_false),
    "to_float": lambda emit, x: emit.builder.uitofp(x, emit.vector),
    "square": lambda emit, x: emit.builder.fmul(x, x),
    "one_minus_square": lambda emit, x: _fma(emit, emit.builder.fneg(x), x, 1),
    "rsqrt": lambda emit, x: emit.builder.fdiv(emit.constant(1), emit.intrinsic("sqrt", x)),
    "integer_pow": _integer_pow,
    "is_finite": _is_finite,
    "sign": _sign,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "logistic": _logistic,
    "tanh": _tanh,
}
"""Those of `graph.POINTWISE` that a kernel can compute. A cell that uses any other runs on `scan`."""
