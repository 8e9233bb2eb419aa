"""A pytest plugin that swaps the compiled kernels for those of harness.c in another process.

`SRELM_HARNESS` holds the command that starts it. `.ci/kernels` shows the use.
"""

import ctypes
import os
import shlex
import struct
import subprocess
import threading

import numpy as np

from srelm._core import kernel as _kernel

RUN, TO_BYTES, GRAM_PACK, GRAM_ADD, BYTES_TIMES, TIMES_BYTES = range(6)
NUMBER, ARRAY, STRUCTS = range(3)


def encode(value):
    if isinstance(value, np.ndarray | bytes):
        return encode(len(data := bytes(memoryview(value)))) + data
    return struct.pack("q", value)


def flatten(field):
    """A Struct's field, as the numbers and arrays that harness.c reads it from."""
    if isinstance(field, dict | list):
        structs = [field] if isinstance(field, dict) else field
        words = [value for each in structs for value in each.in_order()]
        return [STRUCTS, len(words), *(item for word in words for item in flatten(word))]
    return [ARRAY, field] if isinstance(field, np.ndarray) else [NUMBER, int(field or 0)]


class RemoteKernel:
    """Stands in for `srelm._core.engine.Kernel`."""

    lock = threading.Lock()

    def __init__(self, process, index, description):
        self.process, self.index = process, index
        self.name, single, double, gram_depth = description.split(",")
        self.panel_width = {"float32": int(single), "float64": int(double)}.get
        self.gram_depth = int(gram_depth)

    def call(self, request, *arguments, precision="float32"):
        out = arguments[-1]
        with self.lock:
            message = (request, self.index, int(precision[-2:]), *arguments)
            self.process.stdin.write(b"".join(map(encode, message)))
            self.process.stdin.flush()
            reply = self.process.stdout.read(8 + out.nbytes)
            assert len(reply) == 8 + out.nbytes, "The harness died."
            out[...] = np.frombuffer(reply, out.dtype, offset=8).reshape(out.shape)
        return struct.unpack_from("q", reply)[0]

    def bind(self, network, precision):
        def program(X, out):
            # The memory under X goes as it is, with its strides and misalignment.
            low, high = np.lib.array_utils.byte_bounds(X)
            memory = bytes(low % 8) + ctypes.string_at(low, high - low)
            rows = (memory, low % 8 + X.ctypes.data - low, len(X), X.itemsize, *X.strides)
            return self.call(RUN, *flatten(network), *rows, out, precision=precision)

        return program

    def to_bytes(self, H, low, step, out):
        self.call(TO_BYTES, H, *H.shape, low, step, out)

    def bytes_times(self, Q, rows, coef, out):
        self.call(BYTES_TIMES, Q, len(rows), Q.shape[1], rows, coef, len(coef), out)

    def times_bytes(self, Q, rows, R, out):
        self.call(TIMES_BYTES, Q, len(rows), Q.shape[1], rows, R, len(out), out)

    def gram_pack(self, Q, band, packed):
        self.call(GRAM_PACK, Q, *Q.shape, band, packed)

    def gram_add(self, packed, n_rows, band, gram):
        self.call(GRAM_ADD, packed, n_rows, len(gram), band, gram)


def pytest_configure(config):
    command = shlex.split(os.environ["SRELM_HARNESS"])
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    descriptions = process.stdout.readline().decode().split()
    assert descriptions, "The harness did not start."
    kernels = [RemoteKernel(process, *entry) for entry in enumerate(descriptions)]
    _kernel.supported_kernels = lambda: {kernel.name: kernel for kernel in kernels}
    config.add_cleanup(process.communicate)
