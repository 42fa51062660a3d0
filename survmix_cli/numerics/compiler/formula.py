"""A formula in NumPy's terms, compiled to a loop over rows.

It reads numbers that each row has, and `moving` ones that differ between repeats, such as the nodes of a
quadrature. What does not depend on those is worked out once. A side of `by_rows` that none of the rows
in hand needs is skipped.
"""

import threading
from collections.abc import Callable, Mapping
from functools import cache as memoised
from functools import reduce
from itertools import combinations, groupby
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import cgutils

from survmix_cli.families.jet import Part
from survmix_cli.families.symbol import Step, Symbol, Trace
from survmix_cli.numerics.compiler import cache
from survmix_cli.numerics.compiler.calls import WORD
from survmix_cli.numerics.compiler.lanes import FROM_SCIPY, LANES, NUMBERS, Lanes, link_scipy

ARRAYS = ("data", "fixed", "moving", "out")
_LINKING = threading.Lock()

Formula = Callable[[list[Symbol], list[Symbol], list[Symbol]], Mapping[int, Part]]
"""From the fields of `data`, `fixed` and `moving`, to some fields of `out`."""

Path = frozenset[tuple[int, bool]]
"""Some conditions, and a side of each. A step is needed by the rows that take any of its paths."""


def compile_formula(formula: Formula, data: int, fixed: int, moving: int) -> int:
    """Its address, for `calls.apply_formula`, given how many fields each array has.

    `data` and `fixed` are (fields, rows); `moving` and `out` are (fields, repeats, rows), or have no
    repeats. Each must have room for LANES − 1 more rows, whose results mean nothing.
    """
    trace = Trace()
    counts = zip(ARRAYS, (data, fixed, moving), strict=False)
    inputs = [[trace.apply(name, field) for field in range(count)] for name, count in counts]
    for field, value in formula(*inputs).items():
        trace.apply("out", field, value)
    with _LINKING:
        return _address(tuple(trace.steps))[0]


@memoised
def _address(steps: tuple[Step, ...]) -> tuple[int, object]:
    """With the engine that owns the code."""
    for operation in FROM_SCIPY.keys() & {step.operation for step in steps}:
        link_scipy(operation)
    code = cache.cached("formula", repr(steps), lambda: _machine_code(_Loop(steps).module))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address("formula"), engine


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*cache.processor(), opt=2, jit=True)


def _machine_code(module: Any) -> bytes:
    machine, parsed = _machine(), llvm.parse_assembly(str(module))
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    return machine.emit_object(parsed)


def _needs(steps: tuple[Step, ...], moves: list[bool]) -> dict[int, set[Path]]:
    """The paths of each step that any output uses, in order."""
    needs = {n: {Path()} for n, step in enumerate(steps) if step.operation == "out"}
    for n, (operation, operands) in reversed(list(enumerate(steps))):
        if n not in needs:
            continue
        known = (Path(x for x in p if (moves[x[0]], x[0]) < (moves[n], n)) for p in needs[n])
        needs[n] = _simplest(frozenset(known))
        for place, operand in enumerate(operands):
            if isinstance(operand, int):
                side = (
                    {(int(operands[0]), place == 1)} if operation == "branch" and place else set()
                )
                needs[operand] = needs.get(operand, set()) | {path | side for path in needs[n]}
    return dict(sorted(needs.items()))


@memoised
def _simplest(paths: frozenset[Path]) -> set[Path]:
    """Two paths that differ only in the side of one condition are one. A shorter path covers a longer."""
    for one, two in combinations(paths, 2):
        if one < two or two < one or len({condition for condition, _ in one ^ two}) == 1:
            return _simplest(paths - {one, two} | {one & two})
    return set(paths)


class _Loop:
    def __init__(self, steps: tuple[Step, ...]) -> None:
        self.steps, self.module, self.values = steps, ir.Module(), dict[int, Any]()
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [WORD] * 14), "formula")
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.lanes, (count, repeats, *rest) = Lanes(builder), function.args
        self.arrays = {name: rest[3 * a : 3 * a + 3] for a, name in enumerate(ARRAYS)}
        moves: list[bool] = []
        for operation, operands in steps:
            inherited = any(moves[x] for x in operands if isinstance(x, int))
            moves.append(inherited or operation in ARRAYS[2:])
        self.needs, self.repeat = _needs(steps, moves), WORD(0)
        with cgutils.for_range_slice(builder, WORD(0), count, WORD(LANES)) as (self.row, _):
            self._write([n for n in self.needs if not moves[n]])
            with cgutils.for_range(builder, repeats) as loop:
                self.repeat = loop.index
                self._write([n for n in self.needs if moves[n]])
        builder.ret_void()

    def _write(self, steps: list[int]) -> None:
        builder = self.builder
        for need, together in groupby(steps, self.needs.__getitem__):
            run = list(together)
            if Path() in need:
                self._run(run)
                continue
            mask = reduce(builder.or_, map(self._taken, need))
            wanted, before = self.lanes.any(mask), builder.block
            with builder.if_then(wanted):
                inside = self._run(run)
            for n in run:
                merged = builder.phi(self.values[n].type)
                merged.add_incoming(self.values[n], inside)
                merged.add_incoming(merged.type(None), before)
                self.values[n] = merged

    def _taken(self, path: Path) -> Any:
        b = self.builder
        return reduce(
            b.and_, (self.values[n] if side else b.not_(self.values[n]) for n, side in path)
        )

    def _run(self, steps: list[int]) -> Any:
        for n in steps:
            operation, named = self.steps[n]
            operands = [self._operand(x) for x in named]
            if operation == "out":
                value = self.lanes.apply("multiply", operands[1], 1).node
                self.builder.store(value, self._place(operation, operands[0]), align=8)
            elif operation in ARRAYS:
                self.values[n] = self.builder.load(self._place(operation, operands[0]), align=8)
            else:
                self.values[n] = self.lanes.apply(operation, *operands).node
        return self.builder.block

    def _operand(self, name: int | str) -> Any:
        return (
            Symbol(self.lanes, self.values[name]) if isinstance(name, int) else float.fromhex(name)
        )

    def _place(self, array: str, field: float) -> Any:
        b, (address, by_field, by_repeat) = self.builder, self.arrays[array]
        for index, stride in (
            (WORD(int(field)), by_field),
            (self.repeat, by_repeat),
            (self.row, WORD(8)),
        ):
            address = b.add(address, b.mul(index, stride))
        return b.inttoptr(address, NUMBERS.as_pointer())
