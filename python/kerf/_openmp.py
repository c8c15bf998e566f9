"""Keeps the process to one OpenMP run time, since two pools of threads fight for the cores."""

import ctypes
import importlib.util
import os
from pathlib import Path

_NAME = "libgomp.so.1"


def share_with_pytorch() -> None:
    """Loads PyTorch's run time, without PyTorch, unless the process has one already.

    The first library of a name serves all that ask for that name. PyTorch can then be imported
    later and still gets its own; without PyTorch, the loader takes the one in lib/.
    """
    try:
        ctypes.CDLL(_NAME, os.RTLD_NOLOAD)
    except OSError:
        torch = importlib.util.find_spec("torch")
        if torch and torch.origin:
            library = Path(torch.origin).parent / "lib" / _NAME
            if library.exists():
                ctypes.CDLL(str(library))
