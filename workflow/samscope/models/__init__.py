"""Networks, their weights and their stored features."""

import os

from samscope.core.gpus import has_c_compiler

if not has_c_compiler():
    # Without it, some small matrix products on a GPU would fail. torch reads it when imported.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
