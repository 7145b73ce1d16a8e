"""Writing and deleting."""

import base64
import errno
import os
import secrets
import stat
from contextlib import suppress
from typing import Any, Literal

from toolcrib_worker import TextEncoding, ToolError
from toolcrib_worker.toolkits.files._errors import invalid, quoted, system_error
from toolcrib_worker.toolkits.files._page import stop_if_abandoned
from toolcrib_worker.toolkits.files._reading import RAW, Ctx
from toolcrib_worker.toolkits.files._root import MAX_DEPTH, Place
from toolcrib_worker.toolkits.files._secrets import refusal
from toolcrib_worker.toolkits.files._text import encoding_of

Mode = Literal["create", "overwrite", "append"]

_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_NO_HARD_LINKS = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS}


def write(ctx: Ctx, path: str, content: str, mode: Mode, stated: str | None) -> dict[str, Any]:
    if _last_name(path) in ("", ".", ".."):
        raise invalid(f"{quoted(path)} names a folder. End the path with a file's name.")
    encoding = _for_new_file(stated)
    data = _encode(content, encoding)  # Before a folder is made for content that is refused.
    with ctx.state.find(path, make=True) as place:
        about = {"path": place.path, "encoding": encoding.name}
        try:
            _put(ctx, place, encoding.mark + data, None)
        except FileExistsError:
            if mode == "create":
                raise
            return _change(ctx, place, content, mode, stated)
        return about | {"bytes_written": len(encoding.mark + data), "created": True}


def _change(ctx: Ctx, place: Place, content: str, mode: Mode, stated: str | None) -> dict[str, Any]:
    # Opening it for writing also keeps a rename from replacing a file that is write-protected.
    with place.open_file(os.O_RDWR | os.O_APPEND) as file:
        status = os.fstat(file.fileno())
        encoding = _for_new_file(stated)
        appending = mode == "append" and status.st_size > 0
        if stated != RAW and (appending or not stated):
            encoding = encoding_of(ctx, file, stated) or TextEncoding("utf-8", guessed=appending)
        if encoding.guessed and not content.isascii():
            raise invalid(
                f"The encoding of {quoted(place.path)} is not certain, and the content is not "
                f'plain ASCII. Pass encoding: "{encoding.name}" if the file reads correctly in it. '
                'To convert the file, write all of it with encoding "utf-8".'
            )
        data = (b"" if appending else encoding.mark) + _encode(content, encoding)
        if mode == "append":
            _append(place, file.fileno(), data)
        else:
            _put(ctx, place, data, status)
    about = {"path": place.path, "encoding": encoding.name}
    return about | {"bytes_written": len(data), "created": False}


def _for_new_file(stated: str | None) -> TextEncoding:
    return TextEncoding(RAW) if stated == RAW else TextEncoding.named(stated or "utf-8")


def _encode(content: str, encoding: TextEncoding) -> bytes:
    try:
        if encoding.name == RAW:
            return base64.b64decode("".join(content.split()), validate=True)
        return content.removeprefix("\ufeff" if encoding.mark else "").encode(encoding.name)
    except UnicodeEncodeError as error:
        raise invalid(
            f"{encoding.name} cannot hold {quoted(error.object[error.start])}. To convert the "
            'file, write all of it with encoding "utf-8".'
        ) from None
    except ValueError:
        raise invalid("The content is not base64. For text, leave encoding out.") from None


def _put(ctx: Ctx, place: Place, data: bytes, replacing: os.stat_result | None) -> None:
    """Write beside the file and then give it the name, so that nobody sees half of it."""
    if not replacing:
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(place.status().st_mode):
                raise system_error(errno.EISDIR)
            raise system_error(errno.EEXIST)
    draft = f".toolcrib-{secrets.token_hex(8)}.tmp"
    descriptor = os.open(draft, _NEW, 0o600 if replacing else 0o666, dir_fd=place.folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if replacing:
                _inherit(descriptor, replacing)
            os.fsync(descriptor)
        stop_if_abandoned(ctx)
        if replacing or not _link(place, draft):
            os.rename(draft, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=place.folder)
    with suppress(OSError):  # Not every file system can, and the write has happened.
        os.fsync(place.folder)


def _link(place: Place, draft: str) -> bool:
    """Unlike a rename, a link fails if the name is taken. Without links, reserve the name."""
    folder = place.folder
    try:
        os.link(draft, place.name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        os.close(os.open(place.name, _NEW, 0o666, dir_fd=folder))
        return False
    return True


def _inherit(descriptor: int, old: os.stat_result) -> None:
    with suppress(OSError):  # Only root may give a file away, and no sandboxed worker may.
        os.fchown(descriptor, old.st_uid, old.st_gid)
    with suppress(OSError):  # FAT has no modes.
        os.fchmod(descriptor, old.st_mode & 0o777)


def _append(place: Place, descriptor: int, data: bytes) -> None:
    # One system call, so that two appends do not interleave.
    if (written := os.write(descriptor, data)) < len(data):
        end = os.lseek(descriptor, 0, os.SEEK_CUR)
        outcome = f"{written:,} bytes of it were added. Read the file's end before trying again"
        with suppress(OSError):
            if os.fstat(descriptor).st_size == end:  # Nobody else has appended since.
                os.ftruncate(descriptor, end - written)
                outcome = "Nothing was added"
        raise ToolError(f"{quoted(place.path)} has no room for the content. {outcome}.")
    os.fsync(descriptor)


def delete(ctx: Ctx, path: str, *, recursive: bool) -> dict[str, Any]:
    deleted = 0

    def remove(place: Place) -> None:
        nonlocal deleted
        stop_if_abandoned(ctx)
        if not stat.S_ISDIR(place.status().st_mode):
            os.unlink(place.name, dir_fd=place.folder)
        else:
            if recursive and len(place.parts) < MAX_DEPTH:
                empty(place)
            os.rmdir(place.name, dir_fd=place.folder)
        deleted += 1

    def empty(place: Place) -> None:
        with place.open_folder() as folder:
            for name in os.listdir(folder):  # noqa: PTH208 - It is a descriptor.
                inner = place.child(folder, name)
                try:
                    remove(inner)
                except FileNotFoundError:
                    pass  # Somebody else was quicker.
                except OSError as error:
                    raise ToolError(
                        f"{quoted(inner.path)} cannot be deleted: {error.strerror}. "
                        f"Entries deleted so far: {deleted:,}."
                    ) from None

    with ctx.state.find(path, follow=False) as place:
        if place.name == "." or _last_name(path.rstrip("/")) == ".":
            raise invalid('The root cannot be deleted, nor a path that ends in "." or "..".')
        if recursive and _holds_secret(ctx, place):
            raise refusal(path, "holds a hidden secret file")
        remove(place)
        return {"path": place.path, "deleted": deleted}


def _holds_secret(ctx: Ctx, place: Place) -> bool:
    stop_if_abandoned(ctx)
    with suppress(FileNotFoundError, PermissionError):  # What cannot be read is not deleted.
        if not stat.S_ISDIR((status := place.status()).st_mode):
            return place.is_secret(status)
        if len(place.parts) < MAX_DEPTH:
            with place.open_folder() as folder:
                names = os.listdir(folder)  # noqa: PTH208 - It is a descriptor.
                return any(_holds_secret(ctx, place.child(folder, name)) for name in names)
    return False


def _last_name(path: str) -> str:
    return path.rpartition("/")[2]
