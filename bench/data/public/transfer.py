"""Fetches a URL over HTTP, and retries and resumes after transient errors."""

import io
import os
import sys
from contextlib import nullcontext
from http import HTTPStatus
from importlib.metadata import version
from typing import IO

import requests
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader, MaxRetryError

from nas1d.bench.results.versions import PRODUCT
from nas1d.strategies.core.errors import InputError

_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**14
_MIN_ANNOUNCED_SECONDS = 4


class _AnnouncedRetry(Retry):
    """Says when it waits for long, so that the command does not seem to hang."""

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        try:
            return super().get_retry_after(response)
        except InvalidHeader:
            return None  # the back-off time is used instead

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        seconds = (self.get_retry_after(response) if response else None) or self.get_backoff_time()
        if seconds >= _MIN_ANNOUNCED_SECONDS:
            cause = f"The server answered {response.status}" if response else "The connection failed"
            tqdm.write(f"{cause}; trying again in {seconds:.0f} s.", file=sys.stderr)
        super().sleep(response)


# It waits 0, 2, 4, 8 and 16 s, or as long as the server's Retry-After says.
_RETRY = _AnnouncedRetry(
    total=5, backoff_factor=1, status_forcelist=(408, 429, 500, 502, 503, 504), raise_on_status=False
)


def download_error(url: str, cause: str) -> InputError:
    """Return the error for a download that has failed for good."""
    return InputError(
        f"cannot download {url}: {cause}. Run the same command again to resume, or give a local copy with --from DIR"
    )


def read_url(url: str) -> bytes:
    """Return the content at a URL."""
    content = io.BytesIO()
    append_url(url, content)
    return content.getvalue()


def append_url(url: str, file: IO[bytes], show_bytes: bool = False, shared: requests.Session | None = None) -> None:
    """Complete a file that holds none, or the start, of the content at a URL.

    A `shared` session keeps its connections open, which for many small files takes most of the time.
    """
    # The session retries a request until its answer begins. A body that breaks off is retried here, by the same rule.
    retry, max_bytes = _RETRY, file.seek(0, os.SEEK_END)
    with nullcontext(shared) if shared else new_session() as session:
        while True:
            with _request(session, url, first_byte=file.seek(0, os.SEEK_END)) as response:
                try:
                    return _write_body(response, file, show_bytes)
                except requests.RequestException:
                    # Only the attempts that get no further count, so a large file survives any number of breaks.
                    if file.tell() > max_bytes:
                        retry, max_bytes = _RETRY, file.tell()
            try:
                retry = retry.increment("GET", url)
            except MaxRetryError as error:
                raise download_error(url, "it was cut off or garbled") from error
            retry.sleep()


def new_session() -> requests.Session:
    """Return a session that names the product, and tries a failed request again."""
    session = requests.Session()
    session.headers["User-Agent"] = f"{PRODUCT}/{version(PRODUCT)}"
    # A range counts the bytes as they are sent, so they must not be compressed on the way.
    session.headers["Accept-Encoding"] = "identity"
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
    return session


def _request(session: requests.Session, url: str, first_byte: int) -> requests.Response:
    """Request the content from `first_byte` on, or all of it if the server refuses that range."""
    headers = {"Range": f"bytes={first_byte}-"} if first_byte else {}
    try:
        response = session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
    except requests.RequestException as error:
        raise download_error(url, "the server cannot be reached") from error
    if response.ok:
        return response
    response.close()
    if first_byte and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
        return _request(session, url, first_byte=0)
    raise download_error(url, f"the server answered {response.status_code}")


def _write_body(response: requests.Response, file: IO[bytes], show_bytes: bool) -> None:
    if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # the server sends it all again
        file.seek(0)
        file.truncate()
    length = response.headers.get("Content-Length", "")
    total = file.tell() + int(length) if length.isdecimal() else None
    with tqdm(total=total, initial=file.tell(), unit="B", unit_scale=True, disable=not show_bytes) as progress:
        for chunk in response.iter_content(_CHUNK_BYTES):
            progress.update(file.write(chunk))
