"""Run a command, and log each IP address that any of its processes names to the kernel.

Usage: python watch_sockets.py LOG COMMAND...

A seccomp filter holds each such system call until this process has read its address, as seccomp_unotify(2) describes.
That needs Linux 5.5, and neither root nor another program. Where it cannot watch, it fails before the command starts.
"""

import ctypes
import fcntl
import os
import platform
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

SECCOMP, CALLS = {
    "x86_64": (317, {42: "connect", 49: "bind", 44: "sendto", 46: "sendmsg", 307: "sendmmsg"}),
    "aarch64": (277, {203: "connect", 200: "bind", 206: "sendto", 211: "sendmsg", 269: "sendmmsg"}),
}[platform.machine()]
NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER = 38, 1, 8
LOAD_WORD, JUMP_IF_EQUAL, RETURN, ALLOW, NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1


def listen():
    """Filter this process and all that it starts. Returns the descriptor at which their calls arrive."""
    jumps = [(JUMP_IF_EQUAL, len(CALLS) - index, 0, number) for index, number in enumerate(CALLS)]
    steps = [(LOAD_WORD, 0, 0, 0), *jumps, (RETURN, 0, 0, ALLOW), (RETURN, 0, 0, NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program, libc = struct.pack("HP", len(steps), ctypes.addressof(code)), ctypes.CDLL(None, use_errno=True)
    libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0)
    if (listener := libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program)) < 0:
        sys.exit(f"cannot watch connections: {os.strerror(ctypes.get_errno())}")
    return listener


def address(pid, call, arguments):
    """The host and port that a call names, if it names any."""
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        pointer = arguments[4 if call == "sendto" else 1]
        if call.endswith("msg"):
            (pointer,) = struct.unpack("P", os.pread(memory.fileno(), 8, pointer))
        raw = os.pread(memory.fileno(), 24, pointer) if pointer else bytes(2)
    family = int.from_bytes(raw[:2], sys.byteorder)
    if host := {socket.AF_INET: raw[4:8], socket.AF_INET6: raw[8:24]}.get(family):
        return socket.inet_ntop(family, host), int.from_bytes(raw[2:4])
    return None


def watch(listener, log):
    while True:
        notice = bytearray(80)
        with suppress(FileNotFoundError):  # the caller was interrupted
            fcntl.ioctl(listener, RECEIVE, notice)
            key, pid, number, *arguments = struct.unpack("QI4xi12x6Q", notice)
            try:
                if named := address(pid, CALLS[number], arguments):
                    print(CALLS[number], *named, file=log, flush=True)
            except PermissionError as error:
                print(CALLS[number], error, file=log, flush=True)
            except OSError, struct.error:  # the caller has been killed
                pass
            fcntl.ioctl(listener, SEND, struct.pack("QqiI", key, 0, 0, CONTINUE))


with Path(sys.argv[1]).open("w") as log:
    threading.Thread(target=watch, args=[listen(), log], daemon=True).start()
    sys.exit(subprocess.call(sys.argv[2:]))
