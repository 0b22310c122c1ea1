"""What the files of tcgen05 instructions share."""

from typing import Annotated

from ptxasm.model import Agree, Op, Rules, needs

TCGEN05 = needs("sm_100f sm_110f", "8.6")
#: For the forms that only the `a` targets have.
EXACT_TARGETS = needs("sm_100a sm_103a sm_107a sm_110a")


class Grouped(Op):
    #: 2 where a pair of blocks works together. It is the same throughout a kernel.
    cta_group: Annotated[int, (1, 2)]

    def rules(self) -> Rules:
        yield Agree("cta_group", self.cta_group)
