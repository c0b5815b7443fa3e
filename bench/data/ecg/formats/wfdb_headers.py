"""Parses the text of WFDB headers: their lines, the files that they name, and the fields in their comments."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

MAX_HEADER_BYTES = 10**7

_UNKNOWN = ("", "unknown", "n/a", "nan")
_NAME = r"[^\W\d][\w-]{0,40}"
_USUAL_NAME = r"(?i:age|sex|gender|height|weight|bmi|dx|rx|hx|sx|diagnos[ie]s|medications?)"
# A field starts at <name>, at a name after a clear separator, or at a usual name after a space.
_NEXT_FIELD = re.compile(
    rf"<({_NAME}(?: {_NAME}){{0,3}})>:?"
    rf"|(?:[,;|] ?|\s\s|\t)({_NAME}(?: {_NAME}){{0,3}}):(?!\S)"
    rf"|[\s,;|]({_USUAL_NAME}):"
)


def header_lines(path: Path) -> tuple[list[str], list[str]]:
    """Return the lines that describe the record, and the comments."""
    if path.stat().st_size > MAX_HEADER_BYTES:
        raise ValueError(f"its header is over the limit of {MAX_HEADER_BYTES:,} bytes")
    content = path.read_bytes()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")  # as the wfdb library does
    lines = [line.lstrip() for line in text.replace("\r", "\n").split("\n") if line.strip()]
    description = [line.rstrip() for line in lines if not line.startswith("#")]
    comments = [line[1:] for line in lines if line.startswith("#")]
    return description, comments


def file_name(line: str) -> str:
    """Return the name that a line starts with, without the folders that some writers leave before it."""
    return re.split(r"[/\\]", line.split()[0])[-1]


def segment_count(lines: list[str]) -> int | None:
    """Return the number of segments of a multi-segment record, and None for any other."""
    match = re.fullmatch(r".+/(\d{1,9})", lines[0].split()[0])
    # Where signal lines follow, as after mitdb/100, the digits are the record's name.
    return int(match[1]) if match and all(len(line.split()) == 2 for line in lines[1:]) else None


def parts_of(header: Path) -> list[Path]:
    """Return the files that belong to this record: its segments' headers, or its signal files."""
    try:
        lines = header_lines(header)[0]
    except (OSError, ValueError):
        return []  # reading the record will say what is wrong
    suffix = header.suffix if lines and segment_count(lines) else ""
    names = {file_name(word) + suffix for word in {line.split(maxsplit=1)[0] for line in lines[1:]}}
    return [header.parent / name for name in sorted(names - {header.name})]


def comment_fields(comments: Iterable[str]) -> dict[str, str]:
    """Return the comments' fields by name. A field that is given several times lists its values."""
    values = defaultdict[str, dict[str, None]](dict)
    for comment in comments:
        for name, value in _fields_in(comment.strip()):
            if value.strip().lower() not in _UNKNOWN:
                values[name.strip().casefold()][value.strip()] = None
    return {name: ",".join(distinct) for name, distinct in values.items()}


def _fields_in(comment: str) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each field in one comment."""
    if match := re.match(r"(\d{1,3}|-1|\?) +([MF])(?!\S)", comment):  # the MIT-BIH databases' "69 M 1085 1629 x1"
        yield "age", match[1] if match[1].isdigit() else ""
        yield "sex", match[2]
    elif match := re.fullmatch(r"(\w{1,40}_id) (\w+)", comment):  # MIMIC's "subject_id 123"
        yield match[1], match[2]
    elif re.fullmatch(rf"({_NAME}: [^\s:]+ )+", f"{comment} "):  # every value is one word
        yield from re.findall(r"(\S+): (\S*[^\s,;|])", comment)
    else:
        # The first name may have any form, such as "Infarction date (acute)".
        first = None if comment.startswith("<") else re.match(r"([^:]*):", comment)
        starts = list(_NEXT_FIELD.finditer(comment, first.end() if first else 0))
        if first:
            starts.insert(0, first)
        for start, following in zip_longest(starts, starts[1:]):
            name = "".join(filter(None, start.groups()))
            if following:
                yield name, comment[start.end() : following.start()].rstrip(" ,;|")
            else:
                yield name, comment[start.end() :]
