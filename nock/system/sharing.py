"""What nock makes in a folder that a group may write can be written by that group too, whatever the umask."""

import contextlib
import os
import stat


def share(path: str | os.PathLike[str]) -> None:
    """Gives a new file or folder the group and the rights of the shared folder that holds it."""
    with contextlib.suppress(OSError):  # It may be another user's, and then it is shared already.
        above, own = os.stat(os.path.dirname(os.path.abspath(path))), os.stat(path)
        is_public = above.st_mode & stat.S_ISVTX and above.st_mode & stat.S_IWOTH  # As /tmp is.
        if above.st_mode & stat.S_IWGRP and not is_public:
            os.chmod(path, stat.S_IMODE(own.st_mode) | above.st_mode & (0o2077 if stat.S_ISDIR(own.st_mode) else 0o066))
            if own.st_gid != above.st_gid:
                os.chown(path, -1, above.st_gid)


def make_folders(folder: str | os.PathLike[str]) -> None:
    folder = os.path.abspath(folder)
    if not os.path.isdir(folder):
        make_folders(os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        share(folder)
