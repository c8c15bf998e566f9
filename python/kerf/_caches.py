"""The process's caches of plans and of packed constants."""

from typing import Any

from kerf import _native
from kerf._arrays import View
from kerf._enums import Cache, member
from kerf._errors import InvalidArgumentError
from kerf._records import CacheInfo


def set_cache_capacity(cache: Cache | str, nbytes: int) -> None:
    """Zero switches the cache off."""
    _native.cache_set_capacity(member(Cache, cache), nbytes)


def get_cache_info(cache: Cache | str) -> CacheInfo:
    return CacheInfo(**_native.cache_get_info(member(Cache, cache)))


def clear_cache(cache: Cache | str) -> None:
    _native.cache_clear(member(Cache, cache))


def invalidate_constants(data: Any, nbytes: int | None = None) -> None:
    """Forgets what was made from an array, or from `nbytes` at an address.

    Call it after changing a constant's data and before the next run that reads it.
    """
    if not isinstance(data, int):
        view = View(data)
        _native.constant_cache_invalidate(view.address, view.nbytes)
    elif nbytes is None:
        raise InvalidArgumentError("an address needs nbytes")
    else:
        _native.constant_cache_invalidate(data, nbytes)
