"""Keeping the model's code, which runs as the same user, away from the server's own channels."""

import ctypes
import socket
import struct
import sys

from openrca_inspect.runtime.kernel.processes import is_descendant, owns_container

_PR_SET_DUMPABLE = 4
_CREDENTIALS = struct.Struct("iII")


def become_private() -> None:
    """It can then not be traced, and /proc hides its descriptors and its memory."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))


def comes_from_the_model(connection: socket.socket) -> bool:
    """In a container, all that the model starts descends from the server. No client does."""
    if sys.platform != "linux" or not owns_container():
        return False
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, _, _ = _CREDENTIALS.unpack(credentials)
    return is_descendant(pid)
