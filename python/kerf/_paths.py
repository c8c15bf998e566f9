"""Paths as the C API takes them."""

import os
from typing import TypeAlias

from kerf._errors import InvalidArgumentError

Path: TypeAlias = str | os.PathLike[str]


def encode_path(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"the path {path!r} has a zero byte")
    return encoded
