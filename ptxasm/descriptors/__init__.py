"""The descriptors that tensor-core instructions take, from byte counts and named modes."""

from ptxasm.descriptors.instruction import BlockScaleDescriptor, InstructionDescriptor
from ptxasm.descriptors.layout import DescriptorError
from ptxasm.descriptors.shared import MatrixDescriptor, SharedDescriptor

__all__ = [
    "BlockScaleDescriptor",
    "DescriptorError",
    "InstructionDescriptor",
    "MatrixDescriptor",
    "SharedDescriptor",
]
