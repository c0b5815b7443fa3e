"""Reads a text file, whatever its encoding and line ends."""

from pathlib import Path

from charset_normalizer import from_bytes

from nas1d.strategies.core.errors import InputError

MAX_BYTES = 4 * 10**9


def read_text(path: Path) -> bytes:
    """Return the file's content as UTF-8, with a line feed at the end of each line."""
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"it has {size:,} bytes, and the limit for text is {MAX_BYTES:,}; save it as Parquet or .npz")
    return _as_utf8(path.read_bytes())


def read_first_lines(path: Path, max_bytes: int) -> list[str]:
    """Return the lines that lie wholly within the file's first bytes."""
    with path.open("rb") as file:
        head = file.read(max_bytes)
    if len(head) < max_bytes:
        return _as_utf8(head).decode().split("\n")
    # Half a character would make UTF-8 pass for another encoding.
    whole = head if b"\0" in head else head.rstrip(bytes(range(128, 256)))
    return _as_utf8(whole).decode().split("\n")[:-1]


def _as_utf8(content: bytes) -> bytes:
    if not content.isascii():
        text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=2).best()
        content = text.output() if text else b"\0"
    if b"\0" in content:
        raise InputError("it is damaged, or is not text in UTF-8, UTF-16 or Windows-1252; save it again as UTF-8")
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content
