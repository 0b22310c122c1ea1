"""NumPy arrays for Triton's interpreter, which expects torch's tensors."""

from ptxasm.hosts.triton.tensors import ArrayTensor


class InterpretedTensor(ArrayTensor):
    """It is its own storage and its own copy on the host, so a kernel changes it in place."""

    def _itself(self, *args, **named):
        return self

    untyped_storage = cpu = new_empty = set_ = copy_ = storage_offset = _itself

    def data_ptr(self):
        return self.array.ctypes.data

    def nbytes(self):
        return self.array.nbytes
