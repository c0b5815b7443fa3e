"""Writing and locking that survive a kill at any moment."""

import fcntl
import json
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

from nas1d.strategies.errors import DamageError, InputError

_LOCK_ATTEMPTS = 10


@contextmanager
def written_whole(path: Path, staging: Path | None = None) -> Iterator[IO[bytes]]:
    """Write a file that appears under its name only when it is complete and on disk."""
    draft = (staging or path.parent) / f"{path.name}.{os.getpid()}.draft"
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, content: Any, staging: Path | None = None) -> None:
    with written_whole(path, staging) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def read_json(path: Path, empty: Any) -> Any:
    """For files that a study can do without: `empty` stands for one that is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return empty
    return content if isinstance(content, type(empty)) else empty


@contextmanager
def naming_damage(path: Path, remedy: str = "") -> Iterator[None]:
    """Around the reading of a NumPy file."""
    try:
        yield
    except (zipfile.BadZipFile, TokenError, SyntaxError, ValueError, KeyError, EOFError, FileNotFoundError) as error:
        raise DamageError(f"{path} is damaged or missing{remedy}") from error


def refuse_other_files(folder: Path, mark: Path, kind: str) -> None:
    """A folder is ours to write into if it is new, empty, or has our mark."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file; give a folder")
    if folder.exists() and not mark.exists() and any(folder.iterdir()):
        article = "an" if kind[0] in "aeiou" else "a"
        raise InputError(f"{folder} holds other files than {article} {kind}'s; give an empty or new folder as --out")


class LockedError(Exception):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock that the kernel releases when this process ends, however it ends."""
    with path.open("a") as file:
        # `is_locked` holds the lock for an instant.
        for _ in range(_LOCK_ATTEMPTS):
            if _try_lock(file, fcntl.LOCK_EX):
                break
            time.sleep(0.02)
        else:
            raise LockedError(path)
        yield


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open() as file:
        return not _try_lock(file, fcntl.LOCK_SH)


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
