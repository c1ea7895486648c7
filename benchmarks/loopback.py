"""Brings up the loopback interface, which is down in a new network namespace."""

import fcntl
import socket
import struct

SET_FLAGS, UP = 0x8914, 1

with socket.socket() as control:
    fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
