"""Statements in the order in which a machine runs them."""

from collections.abc import Callable, Iterator, Reversible, Sequence
from functools import cached_property
from itertools import pairwise

from ptxasm.model.effects import COPY, Effect
from ptxasm.model.form import FormKind
from ptxasm.model.numbers import content
from ptxasm.model.operands import Constant, Ref
from ptxasm.model.statement import Statement
from ptxasm.ops import control, warp
from ptxasm.sim.layout import Layout
from ptxasm.sim.operation import Operation
from ptxasm.sim.shape import WARP
from ptxasm.types import Type, pred, u32

EXIT = Statement(control.Exit().form, {})


class Program:
    """Its last operation is an exit."""

    def __init__(self, types: Sequence[Type] = ()) -> None:
        self.operations: list[Operation] = []
        #: The type of each register and label. Register 0 is the carry.
        self.types: list[Type] = [pred, *types]
        #: The operation that each label stands before.
        self.labels: dict[int, int] = {}
        self.layout = Layout()
        #: The most registers that a thread can start with, or 0 if `setmaxnreg` has no effect.
        self.most_registers = 0

    def new_ref(self, type: Type) -> Ref:
        self.types.append(type)
        return Ref(len(self.types) - 1, None, type, "label" if type.kind == "label" else "temp")

    def add(self, statement: Statement, guard: Ref | None, place: Callable[[], str]) -> Operation:
        operation = Operation(len(self.operations), statement, guard, place)
        if statement.jump and statement.form.kind is FormKind.LABEL:
            self.labels[statement.jump.first] = len(self.operations)
        elif statement.form.kind not in (FormKind.KEEP, FormKind.PRAGMA):
            self.operations.append(operation)
        return operation

    @cached_property
    def targets(self) -> list[list[int]]:
        """Where each operation can jump."""
        return [[self.labels[label] for label in o.labels] for o in self.operations]

    @cached_property
    def has_bulk_copies(self) -> bool:
        return any(COPY in operation.effects for operation in self.operations)

    @cached_property
    def steering(self) -> int:
        return steering_of(self.operations)

    @cached_property
    def butterflies(self) -> dict[Operation, int]:
        """The bits of a lane's number across which `shfl.bfly` has mixed what each one reads."""
        found: dict[Operation, int] = {}
        spreads: dict[int, int] = {}
        for operation in self.operations:
            op, spread = operation.op, 0
            if isinstance(op, warp.Shfl) and op.mode == "bfly":
                (distance,) = operation.atoms["b"]
                spread = content(distance, u32) % WARP if isinstance(distance, Constant) else 0
            for number in operation.registers["read"] if spreads else ():
                spread |= spreads.get(number, 0)
            if spread:
                # With `stmatrix`, a lane stores the data of others.
                found[operation] = WARP - 1 if operation.is_collective else spread
                spreads |= dict.fromkeys(operation.registers["write"], spread)
        return found

    @cached_property
    def starts(self) -> frozenset[int]:
        """Where basic blocks start, and the end."""
        after_jumps = (at + 1 for at, targets in enumerate(self.targets) if targets)
        return frozenset([0, len(self.operations), *self.labels.values(), *after_jumps])

    @cached_property
    def ranks(self) -> list[int]:
        """For each operation, when its basic block runs: a loop comes before what it leads to.

        Threads come together again if the lowest rank always runs first. The order of the text
        will not do, as compilers put joins before the blocks that lead to them. An exit comes
        first, with -1, so that nobody waits for its threads.
        """
        spans, successors = list(pairwise(sorted(self.starts))), {}
        stops = [Effect.STOPS in o.effects and not o.guard for o in self.operations]
        for start, following in spans:
            last = self.operations[following - 1]
            goes_on = last.guard or not (last.labels or stops[last.pc])
            successors[start] = (
                [following, *self.targets[last.pc]] if goes_on else self.targets[last.pc]
            )
        ranks = {start: n for n, start in enumerate(_loops_first(successors, [0], {*successors}))}
        return [-1 if stops[pc] else ranks.get(a, 0) for a, b in spans for pc in range(a, b)]


def steering_of(operations: Reversible[Operation]) -> int:
    """The registers that lead to their guards and effects, as bits. A mere counter does not."""
    before, found = -1, 0
    while found != before:
        before = found
        for own in reversed(operations):
            found |= own.deciders
            if own.effects or own.statement.writes & found:
                found |= own.statement.reads
    return found


def _loops_first(
    successors: dict[int, list[int]], roots: Sequence[int], nodes: set[int]
) -> list[int]:
    """`pending` has the components that are still to be placed, with the next one last."""
    order, pending = [], list(_components(successors, roots, nodes))
    while pending:
        head, *rest = pending.pop()
        order.append(head)
        pending += _components(successors, successors[head], set(rest))
    return order


def _components(
    successors: dict[int, list[int]], roots: Sequence[int], nodes: set[int]
) -> Iterator[list[int]]:
    """Tarjan's strongly connected components, the last in the flow first, each from its head."""
    low: dict[int, int] = {}
    stack: list[int] = []
    path = [(-1, 0, iter(roots))]
    while path:
        node, depth, following = path[-1]
        for other in following:
            if other in nodes and other not in low:
                low[other] = len(stack)
                path.append((other, len(stack), iter(successors[other])))
                stack.append(other)
                break
            if other in nodes and node >= 0:
                low[node] = min(low[node], low[other])
        else:
            path.pop()
            if node >= 0 and low[node] == depth:
                yield stack[depth:]
                low.update(dict.fromkeys(stack[depth:], len(nodes)))
                del stack[depth:]
            elif node >= 0:
                low[path[-1][0]] = min(low[path[-1][0]], low[node])
