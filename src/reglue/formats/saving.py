"""Writing a file so that a failure loses nothing, and so that it stays the same file to whoever uses it."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO


def _is_held_for_writing(status: os.stat_result) -> bool:
    """Whoever made a temporary file, or passed us a descriptor, reads the result from that and not by the name."""
    if sys.platform == "win32" or not os.path.isdir("/dev/fd"):
        return False
    import fcntl

    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if os.path.samestat(os.fstat(number), status) and fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE:
                return True
    return False


def _can_stand_for(partial: str, path: str) -> bool:
    """Give ``partial`` the owner, the group and the permissions of ``path``, if renaming it would lose nothing else."""
    old, new = os.stat(path), os.stat(partial)
    if old.st_nlink != 1 or not old.st_size or _is_held_for_writing(old):
        return False
    try:
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(partial, old.st_uid, old.st_gid)
        shutil.copystat(path, partial)
        os.utime(partial)
    except OSError:
        return False
    return True


def _copy_over(path: str, source: BinaryIO) -> None:
    """The file grows first, so that a full disk is met while the old content is still whole."""
    size = source.seek(0, os.SEEK_END)
    with open(os.open(path, os.O_WRONLY | getattr(os, "O_BINARY", 0)), "wb", buffering=0) as target:

        def copy(start: int) -> None:
            target.seek(source.seek(start))
            while block := source.read(2**22):
                source.seek(target.write(block) - len(block), os.SEEK_CUR)

        old_size = target.seek(0, os.SEEK_END)
        try:
            copy(old_size)
        except BaseException:
            target.truncate(old_size)
            raise
        try:
            copy(0)
        except KeyboardInterrupt:  # the old content is gone, so the write must finish
            copy(0)
            target.truncate(size)
            raise
        target.truncate(size)
        os.fsync(target.fileno())


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child may inherit a save that is under way
        with suppress(OSError):
            os.remove(path)


@contextmanager
def staged(path: str) -> Iterator[BinaryIO]:
    """Yield a scratch file. Once it is whole it is renamed to ``path``, or, where that would not do, copied over it."""
    exists = os.path.exists(path)
    if exists and not os.path.isfile(path):  # a device or a pipe
        with open(path, "wb") as stream:
            yield stream
        return
    if exists:
        os.close(os.open(path, os.O_WRONLY))  # a rename would ignore the file's write protection
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".{secrets.token_hex(6)}.partial")
    with ExitStack() as cleanup:
        cleanup.callback(_remove, partial, os.getpid())
        file: BinaryIO
        try:
            file = cleanup.enter_context(open(partial, "x+b"))
        except OSError:
            if not exists:
                raise
            file, renames = cleanup.enter_context(tempfile.TemporaryFile()), False
        else:
            if exists:
                with suppress(OSError):
                    shutil.copymode(path, partial)  # so that the new content is never more public than the old
            renames = not exists or _can_stand_for(partial, path)
        yield file
        file.flush()
        if not renames:
            _copy_over(path, file)
            return
        os.fsync(file.fileno())
        file.close()
        try:
            os.replace(partial, target)
        except OSError:  # as for a file that is mounted into a container
            if not exists:
                raise
            _copy_over(path, cleanup.enter_context(open(partial, "rb")))
