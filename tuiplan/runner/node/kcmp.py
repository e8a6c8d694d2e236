"""Linux's system call `kcmp`, which tells whether two processes have one address space.

Nothing in /proc says so, and neither Python nor the C library has a function for the call.
"""

import ctypes
import os

_NUMBER = {"x86_64": 312, "aarch64": 272, "riscv64": 272, "ppc64le": 354}.get(os.uname().machine)
_KCMP_VM = 1
_LIBC = ctypes.CDLL(None)


def have_one_address_space(first: int, second: int) -> bool:
    """Compare two processes by their pids. Where the kernel does not answer, they count as two."""
    if _NUMBER is None:
        return False
    return bool(_LIBC.syscall(*map(ctypes.c_long, (_NUMBER, first, second, _KCMP_VM, 0, 0))) == 0)
