"""Downloads a file once, into the user's cache."""

import logging
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pooch
import requests

from nas1d.bench.data.progress import with_progress
from nas1d.strategies.errors import InputError

TIMEOUT_SECONDS = 30
_AT_ONCE = 6


def cache_folder(*names: str) -> Path:
    return Path(pooch.os_cache("nas1d-bench"), *names)


def site(variable: str, usual: str) -> str:
    return (os.environ.get(variable) or usual).rstrip("/")


def download_error(url: str, error: Exception) -> InputError:
    if isinstance(error, requests.HTTPError):
        cause = f"the server answered {error.response.status_code}"
    elif isinstance(error, requests.ConnectionError | requests.Timeout):
        cause = "the server cannot be reached"
    else:
        cause = "it was cut off or garbled" if isinstance(error, requests.RequestException) else "its checksum is wrong"
    return InputError(
        f"cannot download {url}: {cause}. The same command goes on from there, or --from DIR reads a copy"
    )


def download(url: str, path: Path, checksum: str | None, show_bytes: bool = False) -> Path:
    """The file appears only when it is whole, and has the checksum (`sha256:...`, `md5:...`) if one is known."""
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=show_bytes, timeout=TIMEOUT_SECONDS)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        pooch.retrieve(url, checksum, path.name, path.parent, downloader=downloader)
    except (requests.RequestException, ValueError) as error:
        raise download_error(url, error) from error
    return path


class PhysioNet:
    """A database's files: in a local copy, or else downloaded and checked against its list of checksums."""

    def __init__(self, database: str, local_copy: Path | None) -> None:
        self._url = f"{site('NAS1D_PHYSIONET_URL', 'https://physionet.org/files')}/{database}"
        self.folder = local_copy or cache_folder(database)
        self._checksums: Mapping[str, str] | None = None
        if local_copy is None:
            listing = download(f"{self._url}/SHA256SUMS.txt", self.folder / "SHA256SUMS.txt", None)
            lines = (line.split() for line in listing.read_text(errors="replace").splitlines())
            self._checksums = {line[1]: line[0] for line in lines if len(line) == 2 and len(line[0]) == 64}
            if not self._checksums:
                listing.unlink()
                raise InputError(f"{self._url}/SHA256SUMS.txt is not a list of checksums; is a login page in the way?")
        elif not local_copy.is_dir():
            raise InputError(f"--from {local_copy}: no such folder")

    def has(self, name: str) -> bool:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            return False
        return (self.folder / name).is_file() if self._checksums is None else name in self._checksums

    def fetch(self, names: list[str]) -> None:
        if (checksums := self._checksums) is None:
            return
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            done = pool.map(lambda name: download(f"{self._url}/{name}", self.folder / name, checksums[name]), names)
            list(with_progress(done, len(names), "Fetching", "files"))
        finally:
            pool.shutdown(cancel_futures=True)
