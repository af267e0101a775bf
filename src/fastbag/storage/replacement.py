"""Writes a file so that a failure leaves an earlier one whole."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def open_replacement(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place, owner and mode of `path` once it is complete."""
    target = Path(os.path.realpath(path))  # A link goes on pointing at the model.
    earlier = target.stat() if target.exists() else None
    if earlier is not None and not target.is_file():
        raise ValueError(f"path must be that of a regular file, got {os.fspath(path)!r}")
    # Renaming asks only the folder for leave, and root may write to anything.
    if earlier is not None and not (earlier.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "cannot save over a read-only file", os.fspath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {target.name!r}: there is no folder {str(target.parent)!r}")
    temporary = target.with_name(f".fastbag-{secrets.token_hex(8)}")
    try:
        with open(temporary, "xb") as file:
            if earlier is not None:
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if earlier is None or _give_owner(temporary, earlier):
            os.replace(temporary, target)
        else:
            _copy_into(target, temporary.rename(target.with_name(f"{target.name}{temporary.name}")))
    finally:
        temporary.unlink(missing_ok=True)


def _give_owner(path: Path, like: os.stat_result) -> bool:
    """False if this user may not give a file away."""
    own = path.stat()
    try:
        if (own.st_uid, own.st_gid) != (like.st_uid, like.st_gid):
            os.chown(path, like.st_uid, like.st_gid)
    except OSError:
        return False
    return True


def _copy_into(target: Path, complete: Path) -> None:
    """The one way to keep another user's file theirs. It is not atomic, so `complete` outlives a failure."""
    try:
        shutil.copyfile(complete, target)
    except BaseException as error:
        error.add_note(f"{target} may be incomplete. The whole model is in {complete}")
        raise
    complete.unlink()
