"""The cffi module: the thunks, the argument checks and the sample loop. Kernels are not in it."""

from pathlib import Path

import numpy as np
from cffi import FFI

BINDINGS = Path("csrc/bindings")

builder = FFI()
builder.cdef((BINDINGS / "native.h").read_text("utf-8"))
builder.set_source(
    "floatnn._built.native",
    '#include <dlfcn.h>\n#include <stdint.h>\n#include "bindings/native.h"',
    sources=sorted(map(str, BINDINGS.glob("*.c"))),
    depends=sorted(map(str, BINDINGS.glob("*.h"))),
    include_dirs=["csrc", "csrc/include", np.get_include()],
    define_macros=[("ARM_NN_ENABLE_F32", "1"), ("ARM_NN_ENABLE_F16", "1")],
    extra_compile_args=["-std=gnu11", "-O2", "-g0", "-fvisibility=hidden"],
    libraries=["m", "dl"],
)
