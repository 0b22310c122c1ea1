"""Compiling C++ with NVRTC, without a GPU."""

from cuda.bindings import nvrtc


class CompileError(Exception):
    pass


def compile_cpp(source, target="sm_90a", *options):
    """The PTX and the cubin. For a `compute_*` target the cubin is empty."""
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])

    def output(kind):
        _, size = getattr(nvrtc, f"nvrtcGet{kind}Size")(program)
        buffer = bytearray(size)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return bytes(buffer)

    try:
        options = [option.encode() for option in (f"-arch={target}", *options)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = output("ProgramLog").decode().rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS or "warning #" in log:
            raise CompileError(log)
        return output("PTX").decode().rstrip("\0"), output("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)
