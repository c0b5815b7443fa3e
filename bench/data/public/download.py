"""Downloads a file once, into the user's cache."""

import fcntl
import os
from collections.abc import Mapping
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pooch
from requests import Session

from nas1d.bench.data.progress import with_progress
from nas1d.bench.data.public.transfer import append_url, download_error, new_session
from nas1d.strategies.core.errors import InputError

_CHECKSUM_ATTEMPTS = 2
_PARALLEL_DOWNLOADS = 6


def cache_folder(*names: str) -> Path:
    """Return the path of a folder in the user's cache."""
    return Path(pooch.os_cache("nas1d-bench"), *names)


def base_url(variable: str, default: str) -> str:
    """Return the URL in an environment variable, or else the default, without a final slash."""
    return (os.environ.get(variable) or default).rstrip("/")


def physionet_url(database: str) -> str:
    """Return the URL of a PhysioNet database's files."""
    return f"{base_url('NAS1D_PHYSIONET_URL', 'https://physionet.org/files')}/{database}"


def require_folder(local_copy: Path) -> Path:
    """Return the folder that --from names, if there is one."""
    if not local_copy.is_dir():
        raise InputError(f"--from {local_copy}: no such folder; give the folder that holds the data set")
    return local_copy


def download(
    url: str, path: Path, checksum: str | None, show_bytes: bool = False, session: Session | None = None
) -> Path:
    """Download a file unless it is there already, and return its path.

    The file appears only when it is complete, and has the checksum (`sha256:...`, `md5:...`) if one is known.
    Until then its bytes are in a hidden file beside it, from which a later call resumes.
    """
    if _is_valid(path, checksum):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.part")
    with partial.open("ab") as file:
        # Another command may be fetching the same file.
        fcntl.flock(file, fcntl.LOCK_EX)
        if _is_valid(path, checksum):
            return path
        if checksum is None:
            file.truncate(0)  # nothing would show that the bytes are of an older file
        for _ in range(_CHECKSUM_ATTEMPTS):
            append_url(url, file, show_bytes=show_bytes, shared=session)
            file.flush()
            if _is_valid(partial, checksum):
                return partial.replace(path)
            file.truncate(0)
    raise download_error(url, "its checksum is wrong")


def _is_valid(path: Path, checksum: str | None) -> bool:
    """Return whether the file exists and, if a checksum is known, has it."""
    if checksum is None or not path.exists():
        return path.exists()
    algorithm, _, digest = checksum.lower().rpartition(":")
    try:
        return bool(pooch.file_hash(str(path), algorithm or "sha256") == digest)
    except ValueError as error:
        raise InputError(
            f"{path.name} has a checksum of an unknown kind, {algorithm}; --from DIR reads a copy"
        ) from error


class PhysioNet:
    """Provides a PhysioNet database's files, from a local copy or by downloads that are checked against checksums."""

    def __init__(self, database: str, local_copy: Path | None) -> None:
        self._url = physionet_url(database)
        self.folder = local_copy or cache_folder(database)
        self._checksums: Mapping[str, str] | None = None
        self._listings: dict[str, set[str]] = {}  # asking the disk for each file of a large database is slow
        if local_copy is None:
            listing = download(f"{self._url}/SHA256SUMS.txt", self.folder / "SHA256SUMS.txt", checksum=None)
            lines = (line.split() for line in listing.read_text(errors="replace").splitlines())
            self._checksums = {line[1]: line[0] for line in lines if len(line) == 2 and len(line[0]) == 64}
            if not self._checksums:
                listing.unlink()
                raise InputError(f"{self._url}/SHA256SUMS.txt is not a list of checksums; is a login page in the way?")
        else:
            require_folder(local_copy)

    def has(self, name: str) -> bool:
        """Return whether the database has a file at this relative path."""
        if name.startswith("/") or ".." in name.split("/"):
            return False
        if self._checksums is not None:
            return name in self._checksums
        subfolder, _, file = name.rpartition("/")
        if subfolder not in self._listings:
            path = self.folder / subfolder
            self._listings[subfolder] = {child.name for child in os.scandir(path)} if path.is_dir() else set()
        return file in self._listings[subfolder]

    def fetch(self, names: list[str]) -> None:
        """Download those of the files that are not in the cache yet. With a local copy it does nothing."""
        checksums = self._checksums
        if checksums is None:
            return
        # Unlike an executor, this pool does not hold Ctrl-C up while a thread waits to try again.
        with new_session() as session, ThreadPool(_PARALLEL_DOWNLOADS) as pool:

            def fetch_one(name: str) -> Path:
                return download(f"{self._url}/{name}", self.folder / name, checksums[name], session=session)

            list(with_progress(pool.imap(fetch_one, names), len(names), "Fetching", "files"))
