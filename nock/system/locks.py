"""Locks between processes. The system releases one when its holder dies.

Some Lustre and NFS mounts have no locks. There a lock is a lease: a file that its holder keeps touching, and that
another takes over once it has stood still for `LEASE_SECONDS`.
"""

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterator

import filelock

from nock.errors import StorageError
from nock.system import messages
from nock.system.folders import writing
from nock.system.sharing import share

LEASE_SECONDS = 30


@contextlib.contextmanager
def hold(root: str, subject: str, *, wait: bool | float = True, quiet: bool = False) -> Iterator[bool]:
    """Holds the lock of the path `subject`, and gives True. It gives False if another still has it after `wait`."""
    folder = os.path.join(root, ".locks")
    name = hashlib.sha256(os.fsencode(os.path.relpath(subject, root))).hexdigest()[:16]
    path = os.path.join(folder, f"{name}.lock")
    with writing(folder), open(path, "a"):
        share(path)
    lock: filelock.BaseFileLock = filelock.FileLock(path, fallback_to_soft=False)
    try:
        try:
            held = _acquire(lock, 0)
        except (OSError, NotImplementedError) as error:
            if getattr(error, "errno", None) not in (None, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            lock = filelock.SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS)
            held = _acquire(lock, 0)
        if wait and not held:
            if not quiet:
                messages.say(f"Waiting for the lock {path}: another process is writing {subject}.")
            held = _acquire(lock, -1 if wait is True else wait)
    except (OSError, NotImplementedError) as error:
        raise StorageError(f"Cannot take the lock {path}: {error}.") from error
    try:
        yield held
    finally:
        lock.release()


def _acquire(lock: filelock.BaseFileLock, seconds: float) -> bool:
    try:
        lock.acquire(seconds, poll_interval=0.05 if seconds < 0 else 0.005)
    except filelock.Timeout:
        return False
    return True
