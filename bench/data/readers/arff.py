"""Reads Weka's ARFF format with SciPy, as a table. A relational attribute holds a row's channels."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from nas1d.bench.data.readers.names import listed
from nas1d.bench.data.readers.tabular.sheet import Header, Sheet, Wanted, require_few_columns
from nas1d.bench.data.readers.text import read_text
from nas1d.strategies.core.errors import InputError

MAX_BYTES = 300 * 10**6  # the library holds every value as a Python object

_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""")
_CELL = re.compile(r""" *+('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^,\t]*+) *+[,\t]""")


def read_arff(path: Path, wanted: Wanted) -> Sheet:
    """Return the table in an ARFF file."""
    from scipy.io import arff

    size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"it has {size:,} bytes, and the limit for ARFF is {MAX_BYTES:,}; save it as CSV or .ts")
    source = _NumericArff(read_text(path).decode())
    try:
        data, _ = arff.loadarff(source)
    except (arff.ArffError, ValueError, IndexError, StopIteration, csv.Error) as error:
        raise InputError(f"line {source.line_number}: it is not valid ARFF ({str(error)[:120]}); correct it") from error
    columns = []
    for position, name in enumerate(source.names):
        values = data[data.dtype.names[position]]
        if position in source.texts:
            columns.append(pl.Series(name, source.texts[position], pl.String))
        elif values.dtype.hasobject:
            columns += _channels(name, values)
        else:
            columns.append(pl.Series(name, values, nan_to_null=True))
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    header = Header(tuple(column.name for column in columns), range(len(columns)))
    return Sheet(header, frame, row_numbers=np.array([number for number, _ in source.rows]))


class _NumericArff:
    """Gives SciPy a file's lines in one plain spelling, and keeps the texts back.

    SciPy refuses string attributes and any text that is not ASCII, and guesses the quotes from the first row alone.
    """

    def __init__(self, content: str) -> None:
        lines = [(number, line.strip()) for number, line in enumerate(content.split("\n"), 1)]
        lines = [(number, line) for number, line in lines if line and not line.startswith("%")]
        start = next((place for place, (_, line) in enumerate(lines) if line.lower().startswith("@data")), len(lines))
        self.rows = lines[start + 1 :]
        if not self.rows:
            raise InputError("it has no @data line with rows below it; if it was cut short, copy it again")
        require_few_columns(start)
        self.names: list[str] = []
        self.texts: dict[int, list[str]] = {}  # the cells of each attribute that is not numeric, by its position
        self.line_number = 0
        self._declared: dict[int, set[str]] = {}  # the values of each nominal attribute
        self._relations: dict[int, int] = {}  # the number of attributes in each relational one
        self._lines = self._plain_lines(lines[:start])

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def __next__(self) -> str:
        return next(self._lines)

    def read(self) -> str:
        """Return the remaining lines. By this method, SciPy tells a file from a path."""
        return "\n".join(self._lines)

    def _plain_lines(self, header: list[tuple[int, str]]) -> Iterator[str]:
        relation = None
        for number, line in header:
            self.line_number = number
            match, position = _ATTRIBUTE.fullmatch(line), len(self.names)
            if line.lower().startswith("@end") and relation is not None:
                yield f"@end a{relation}"
                relation = None
            elif match and relation is not None:
                self._relations[relation] += 1
                yield f"@attribute a{self.line_number} numeric"
            elif match:
                self.names.append(_unquoted(match[1]))
                is_relation = match[2].lower().startswith("relational")
                if is_relation:
                    relation, self._relations[position] = position, 0
                elif not re.match(r"(?i)numeric|real|int", match[2]):
                    self.texts[position] = []
                    if nominal := re.match(r"{(.*)}", match[2]):
                        self._declared[position] = {"?", *map(_unquoted, _cells(nominal[1]))}
                yield f"@attribute a{position} {'relational' if is_relation else 'numeric'}"
            elif not line.lower().startswith("@relation"):
                raise ValueError("a line above @data must be @relation, @attribute or a comment")
        yield "@data"
        for number, line in self.rows:
            self.line_number = number
            yield self._plain_row(line)

    def _plain_row(self, line: str) -> str:
        if line.startswith("{"):
            raise InputError("it is sparse ARFF; save it with all its values, as Weka's SparseToNonSparse does")
        cells = _cells(line)
        if len(cells) != len(self.names):
            raise ValueError(f"it has {len(cells):,} values for {len(self.names):,} attributes")
        for position, texts in self.texts.items():
            text, cells[position] = _unquoted(cells[position]), "?"
            if text not in self._declared.get(position, [text]):
                raise ValueError(f"{text[:40]!r} is not one of {listed(sorted(self._declared[position] - {'?'}))}")
            texts.append(text)
        for position, width in self._relations.items():
            channels = cells[position][1:-1].removesuffix("\\n")
            if any(channel.count(",") != width - 1 for channel in channels.split("\\n")):
                raise ValueError(f"a channel does not have its {width:,} values")
            cells[position] = f'"{channels}"'
        return ",".join(cells)


def _cells(line: str) -> list[str]:
    """Return a line's values with their quotes, which may be of either kind."""
    if not re.search("['\"\t]", line):
        return [cell.strip() for cell in line.split(",")]
    return [cell.strip() for cell in _CELL.findall(line + ",")]


def _unquoted(cell: str) -> str:
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if cell[:1] in ("'", '"') else cell


def _channels(name: str, relations: NDArray[Any]) -> list[pl.Series]:
    """Return a column of lists for each line of a relational attribute."""
    if len(set(map(len, relations))) > 1:
        raise InputError(f"its rows have different numbers of channels in {name!r}; give each the same")
    x = np.stack([structured_to_unstructured(relation, np.float32) for relation in relations])
    return [pl.Series(f"channel {index + 1}", x[:, index]).arr.to_list() for index in range(x.shape[1])]
