"""Reads labels that list several codes, and makes two classes of them for `--positive`."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from nas1d.bench.data.arrays import Mask, Targets, Texts
from nas1d.bench.data.readers.names import listed, loose, tidied, visible
from nas1d.strategies.core.errors import InputError

_BRACKETED = r"\{(.*)\}|\[(.*)\]"
_INTERVAL = r"[(\[]\s*-?([0-9.]+|inf)\s*,\s*-?([0-9.]+|inf)\s*[)\]]"
_CODE = r"[A-Z0-9_][A-Z0-9_.-]+"
_DENIAL = r"(no|not|non|without)\b"
_USUAL_PAIRS = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive")}


def codes_in(cell: str) -> list[str]:
    """Return the codes in a cell such as `AF;LBBB`, `164934002,426783006`, `['AF']` or `{'NORM': 100.0}`."""
    cell = cell.strip()
    if bracketed := re.fullmatch(_BRACKETED, cell, re.DOTALL):
        inside = re.sub(r"""(?<=['"])\s+(?=['"])""", ",", bracketed[1] or bracketed[2] or "")
        parts = [part.partition(":")[0].strip("'\" \n") for part in inside.split(",")]
        return [part for part in parts if part]
    parts = cell.split() if re.fullmatch(r"[0-9]{3,}(\s+[0-9]{3,})+", cell) else re.split(r"[,;|+/&\n]", cell)
    parts = [part.strip() for part in parts if part.strip()]
    return parts if len(parts) > 1 else [cell]


def pairs_codes(cells: Collection[str]) -> bool:
    """Return whether some cell is two long codes, which beside decimal commas would pass for one number."""
    return any(re.fullmatch(r"[0-9]{6,},[0-9]{6,}", cell) for cell in cells if "," in cell)


def listing_cell(cells: Collection[str]) -> str | None:
    """Return a cell that lists several codes. Classes such as "sitting, left" and "sitting, right" do not."""
    codes = {cell: codes_in(cell) for cell in cells if not re.fullmatch(_INTERVAL, cell)}
    uses = Counter(code for cell_codes in codes.values() for code in set(map(loose, cell_codes)))
    of_any_length = len(set(map(len, codes.values()))) > 1
    for cell, cell_codes in codes.items():
        recurs = of_any_length and any(uses[loose(code)] > 1 for code in cell_codes)
        if len(cell_codes) > 1 and (
            recurs or re.fullmatch(_BRACKETED, cell) or all(re.fullmatch(_CODE, code) for code in cell_codes)
        ):
            return cell
        words = cell.split()
        if len(words) > 1 and all(word in codes for word in words):
            return cell
    return None


def is_bracketed(cell: str) -> bool:
    """Return whether a cell is written as a Python list or dict."""
    return re.fullmatch(_BRACKETED, cell, re.DOTALL) is not None


def is_plain_list(cells: Collection[str]) -> bool:
    """Return whether these distinct cells list several codes, beyond doubt.

    A comma or a slash may be a part of a class's name, as in "infarct, old" or LAO/LAE. It plainly separates if the
    parts are codes of which one recurs, or if each part is also a cell by itself.
    """
    if any(is_bracketed(cell) and not re.fullmatch(_INTERVAL, cell) and len(codes_in(cell)) > 1 for cell in cells):
        return True
    if not listing_cell(cells):
        return False
    codes = {cell: codes_in(cell) for cell in cells if not re.fullmatch(_INTERVAL, cell)}
    uses = Counter(code for cell_codes in codes.values() for code in set(map(loose, cell_codes)))
    alone = set(map(loose, cells))
    for cell, cell_codes in codes.items():
        stand_alone = alone.issuperset(map(loose, cell_codes))
        are_codes = all(re.fullmatch(_CODE, code) for code in cell_codes)
        recurs = any(uses[loose(code)] > 1 for code in cell_codes)
        if len(cell_codes) > 1 and (re.search("[;|]", cell) or stand_alone or (are_codes and recurs)):
            return True
    return False


def refuse_lists(labels: Targets) -> None:
    """Refuse labels that list several codes, since their combinations are no classes."""
    cells = Counter(labels.tolist() if labels.dtype.kind == "U" else ())
    if is_plain_list(cells) and (cell := listing_cell(cells)):
        raise InputError(
            f"a label such as {cell[:80]!r} lists several codes, and their combinations are no classes; give "
            f"--task multilabel, or name the one to detect with --positive CODE. The commonest are {_commonest(cells)}"
        )


def codes_held(cell: str, positive: Sequence[str]) -> set[str]:
    """Return the positive codes that a cell has, in the cell's spelling."""
    wanted = set(map(loose, [*positive, class_name(positive)]))
    # A code may itself have a sign that elsewhere separates, as LAO/LAE has.
    return {code for code in (cell, *codes_in(cell), *map(str.strip, re.split("[,;|]", cell))) if loose(code) in wanted}


def holding(labels: Texts, positive: Sequence[str]) -> Mask:
    """Return which labels have one of these codes."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    cells = distinct.tolist()
    held = [codes_held(cell, positive) for cell in cells]
    spellings = set().union(*held)
    if letters := sorted(code for code in spellings if len(code) == 1 and code != code.swapcase() in spellings):
        raise InputError(f"--positive: the labels {listed(letters)} may be one class or two; spell them alike or apart")
    any_code = "|".join(re.escape(visible(code)) for code in positive)
    inside = re.compile(rf"(?<![\w.-])({any_code})(?!\w|\.\d)", re.IGNORECASE)
    for code in (
        code for cell, cell_codes in zip(cells, held, strict=True) if not cell_codes for code in codes_in(cell)
    ):
        if len(cells) > 2 and inside.search(visible(code)) and not re.match(_DENIAL, code, re.IGNORECASE):
            raise InputError(
                f"--positive: is {code[:80]!r} positive? If it is one code, add it to --positive, or else reword it; "
                "separate several codes with commas"
            )
    return np.array(list(map(bool, held)))[inverse]


def against_the_rest(labels: Texts, positive: Sequence[str]) -> tuple[Texts, tuple[str, str]]:
    """Return the labels as two classes, and those classes, the positive one last. Plain labels keep their names."""
    cells = Counter(labels.tolist())
    held = {loose(code) for cell in cells for code in codes_held(cell, positive)}
    absent = [code for code in positive if loose(code) not in held]
    if absent and loose(class_name(positive)) not in held:
        raise InputError(f"--positive: no label has {absent[0]}; the commonest are {_commonest(cells)}")
    is_positive = holding(labels, positive)
    if is_positive.all():
        raise InputError(f"--positive: every label has {class_name(positive)}, which leaves one class")
    sides = [Counter(labels[side].tolist()) for side in (~is_positive, is_positive)]
    other, name = (tidied(side.most_common(1)[0][0], side) for side in sides)
    if any(len(set(map(loose, side))) > 1 for side in sides) or any(
        not label or codes_in(label) != [label] for label in (other, name)
    ):
        other, name = f"not {class_name(positive)}", class_name(positive)
    return np.where(is_positive, name, other), (other, name)


def is_usual_pair(classes: Sequence[str]) -> bool:
    """Return whether the second class is plainly the positive one, as with no and yes."""
    return tuple(map(str.casefold, classes)) in _USUAL_PAIRS


def class_name(positive: Sequence[str]) -> str:
    """Return the name of the class that has any of these codes."""
    return " or ".join(positive)


def _commonest(cells: Counter[str]) -> str:
    counts = Counter[str]()
    for cell, count in cells.items():
        counts.update(dict.fromkeys(filter(None, codes_in(cell)), count))
    return listed((f"{code[:40]} ({count:,})" for code, count in counts.most_common()), 10)
