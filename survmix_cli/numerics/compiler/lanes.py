"""A traced operation as LLVM's instructions, on several rows at once."""

from functools import cache
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import cgutils
from numba.extending import get_cython_function_address

from survmix_cli.families.symbol import Symbol
from survmix_cli.numerics.compiler.elementary import ELEMENTARY

LANES = 4
DOUBLE = ir.DoubleType()
NUMBERS, BITS = ir.VectorType(DOUBLE, LANES), ir.VectorType(ir.IntType(64), LANES)
MASK = ir.VectorType(ir.IntType(1), LANES)

ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
BUILT_IN = {"absolute": "fabs"} | {x: x for x in ("sqrt", "rint", "copysign", "sin", "cos")}
FROM_SCIPY = {"log_ndtr": "__pyx_fuse_1log_ndtr", "gammainc": "gammainc", "gammaincc": "gammaincc"}


@cache
def link_scipy(operation: str) -> None:
    address = get_cython_function_address("scipy.special.cython_special", FROM_SCIPY[operation])
    llvm.add_symbol(f"survmix_{operation}", address)


def numbers(value: float) -> Any:
    return NUMBERS([DOUBLE(float(value))] * LANES)


class Lanes:
    """A tracer that writes each operation where its builder stands."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def apply(self, operation: str, *operands: Any) -> Symbol:
        symbols = [x if type(x) is Symbol else Symbol(self, numbers(x)) for x in operands]
        if operation in ELEMENTARY:
            return ELEMENTARY[operation](*symbols)
        return Symbol(self, self._instruction(operation, *(x.node for x in symbols)))

    def any(self, mask: Any) -> Any:
        return cgutils.is_not_null(self.builder, self.builder.bitcast(mask, ir.IntType(LANES)))

    def _instruction(self, operation: str, *x: Any) -> Any:
        b = self.builder
        if operation in ARITHMETIC:
            return getattr(b, ARITHMETIC[operation])(*x, flags=["contract"])
        if operation in BUILT_IN:
            return self._call(f"llvm.{BUILT_IN[operation]}.v{LANES}f64", NUMBERS, *x)
        if operation in FROM_SCIPY:
            return self._one_by_one(f"survmix_{operation}", *x)
        match operation:
            case "negative":
                return b.fneg(*x)
            case "less":
                return b.fcmp_ordered("<", *x)
            case "equal":
                return b.icmp_unsigned("==", *x) if x[0].type == MASK else b.fcmp_ordered("==", *x)
            case "bitwise_and":
                return b.and_(*x)
            case "bitwise_or":
                return b.or_(*x)
            case "where" | "branch":
                mask = x[0] if x[0].type == MASK else b.fcmp_ordered("!=", x[0], numbers(0))
                return b.select(mask, *x[1:])
            case "power_of_two" | "exponent" | "mantissa":
                return self._from_bits(operation, *x)
        raise TypeError(f"`{operation}` cannot be compiled: add it to `ELEMENTARY` or `FROM_SCIPY`")

    def _from_bits(self, operation: str, x: Any) -> Any:
        """A double has 52 bits of mantissa, below its exponent plus 1023. 2⁵² + n has n in those bits."""
        b, shift, bias = self.builder, BITS([52] * LANES), numbers(2.0**52 + 1023)
        if operation == "power_of_two":
            return b.bitcast(b.shl(b.bitcast(b.fadd(x, bias), BITS), shift), NUMBERS)
        if operation == "exponent":
            biased = b.or_(b.lshr(b.bitcast(x, BITS), shift), BITS([1075 << 52] * LANES))
            return b.fsub(b.bitcast(biased, NUMBERS), bias)
        fraction = b.and_(b.bitcast(x, BITS), BITS([(1 << 52) - 1] * LANES))
        return b.bitcast(b.or_(fraction, BITS([1023 << 52] * LANES)), NUMBERS)

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [x.type for x in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def _one_by_one(self, name: str, *operands: Any) -> Any:
        b, results, index = self.builder, numbers(0), ir.IntType(32)
        for lane in map(index, range(LANES)):
            arguments = (b.extract_element(x, lane) for x in operands)
            value = self._call(name, DOUBLE, *arguments, index(0))  # Cython's own last argument
            results = b.insert_element(results, value, lane)
        return results
