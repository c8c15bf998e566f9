"""The process's caches of plans and of packed constants."""

from typing import Any

from kerf import _native
from kerf._arrays import View
from kerf._enums import Cache, to_number
from kerf._errors import InvalidArgumentError
from kerf._records import CacheInfo


def set_cache_capacity(cache: Cache | str, nbytes: int) -> None:
    """Zero switches the cache off."""
    _native.cache_set_capacity(to_number(Cache, cache), nbytes)


def get_cache_info(cache: Cache | str) -> CacheInfo:
    return CacheInfo(**_native.cache_get_info(to_number(Cache, cache)))


def clear_cache(cache: Cache | str) -> None:
    _native.cache_clear(to_number(Cache, cache))


def invalidate_constants(data: Any, nbytes: int | None = None) -> None:
    """Forgets what was made from an array, or from `nbytes` at an address.

    Call it after changing a constant's data and before the next run that reads it.
    """
    if isinstance(data, int) != (nbytes is not None):
        raise InvalidArgumentError("give an array by itself, or an address with nbytes")
    if nbytes is None:
        view = View(data)
        data, nbytes = view.address, view.nbytes
    _native.constant_cache_invalidate(data, nbytes)
