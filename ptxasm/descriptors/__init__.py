"""The descriptors that tensor-core instructions take, from byte counts and named modes."""

from ptxasm.descriptors.layout import DescriptorError
from ptxasm.descriptors.shared import MatrixDescriptor, SharedDescriptor

__all__ = ["DescriptorError", "MatrixDescriptor", "SharedDescriptor"]
