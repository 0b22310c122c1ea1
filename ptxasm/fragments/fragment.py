"""The layout of a matrix in registers, as plain data."""

from __future__ import annotations

import attrs

from ptxasm.errors import PtxError, shown

#: A row and a column.
Place = tuple[int, int]
#: The step of a bit that changes nothing.
STAY: Place = (0, 0)


@attrs.frozen(kw_only=True)
class Fragment:
    """A matrix that is spread over the registers of a warp or a warpgroup.

    A thread's elements are numbered through its registers in order, from the low bits up. Each set
    bit of the thread's number, and of the element's, takes one step from row 0 and column 0.

    Bits with the step (0, 0) give a place several holders. An operand of the instruction, such as
    the sparsity selector, then says which of them counts.
    """

    rows: int
    columns: int
    #: The room for one element.
    bits: int
    #: How many elements a thread holds. It need not be a power of two.
    elements: int
    thread_steps: tuple[Place, ...]
    element_steps: tuple[Place, ...]

    @property
    def threads(self) -> int:
        return 1 << len(self.thread_steps)

    @property
    def per_register(self) -> int:
        return max(32 // self.bits, 1)

    @property
    def registers(self) -> int:
        return self.elements // self.per_register

    def place(self, thread: int, element: int) -> Place:
        """The row and the column of an element, which is in register `element // per_register`."""
        for name, value, end in (
            ("thread", thread, self.threads),
            ("element", element, self.elements),
        ):
            if value not in range(end):
                raise PtxError(f"{name} is 0 to {end - 1} in this fragment, not {shown(value)}")
        number = int(thread) + int(element) * self.threads
        steps = self.thread_steps + self.element_steps
        taken = [step for bit, step in enumerate(steps) if number >> bit & 1]
        return sum(row for row, _ in taken), sum(column for _, column in taken)

    def transposed(self) -> Fragment:
        return attrs.evolve(
            self,
            rows=self.columns,
            columns=self.rows,
            thread_steps=tuple((column, row) for row, column in self.thread_steps),
            element_steps=tuple((column, row) for row, column in self.element_steps),
        )
