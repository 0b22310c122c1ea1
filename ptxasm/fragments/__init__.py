"""Which element of a matrix each register of each thread holds, for the tensor cores."""

from ptxasm.fragments.fragment import Fragment
from ptxasm.fragments.operands import fragments_of

__all__ = ["Fragment", "fragments_of"]
