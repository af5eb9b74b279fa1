"""When the allocator hands freed memory back to the system. Only glibc's can be told."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_pages() -> None:
    """The next tensor then need not fault them in anew."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def return_freed_pages() -> None:
    """Also those that lie between live allocations, which glibc never returns by itself."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
