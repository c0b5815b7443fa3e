"""Recognises the usual names of columns and arrays, and normalises cells so that they can be compared."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

_KEY = r"s?(ids?|no|nr|num|numbers?|code|key)?"

# Each of these patterns matches a whole name, without its letter case, spaces and punctuation.
LABEL = r"(class|true|target)?(labels?|class|classes|targets?)|y|outcome|diagnosis|category"
_PERSON = r"(u?subj|subject|sub|pat|pt|patient|participant|person|individual|volunteer|user)"
SUBJECT = rf"(id)?{_PERSON}({_KEY}|u?uid|identifier|idx|index|(id)?hash)|[ps]ids?|mrn"
PERSON_NAME = rf"{_PERSON}names?"  # it can group rows, and is never saved by `prepare`
GROUP = rf"group{_KEY}"
RECORD = rf"(rec|record|recording|file){_KEY}|(ecg|exam)(id|no|nr|num|number)|(record|file)names?"
SPLIT = r"splits?|set|subset|partition"
ID = r"(case)?ids?"
INDEX = rf"|unnamed\d*|indexlevel\d+|level\d|index|idx|(row|beat|case|series|segment|window){_KEY}|sample(id|no)|no|nr"

# A hyphen after a letter joins; elsewhere it is a minus sign.
NUMBER = re.compile(r"(?:(?<![^\W_])-)?\d+(?:[.,]\d+)?(?:e[-+]\d+)?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)[.,]0+")
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9]+$)")

MISSING_SAMPLE = ("", "nan", "na", "?")
# What a spreadsheet shows for a look-up that found nothing, and for a formula that failed, in several languages.
NOT_FOUND_CELLS = ("#n/a", "#nv", "#n/d", "#n/b")
ERROR_CELLS = (
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!", "#getting_data"),
    *("#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#valore!", "#rif!", "#nome?", "#valor!"),
    *("#¡div/0!", "#¡valor!", "#¡ref!", "#¿nombre?", "#¡num!", "#deel/0!", "#waarde!", "#verw!", "#naam?"),
    *(f"err:{number}" for number in range(501, 541)),
)
# What empty cells become in other programs' hands. "None" can be a class.
MISSING_KEY = (*MISSING_SAMPLE, "n/a", "<na>", "null", *NOT_FOUND_CELLS, *ERROR_CELLS)

# A word processor's dashes and apostrophes, and marks that show nothing: soft hyphens, zero widths, text directions.
_LOOKALIKES = (
    dict.fromkeys([*range(0x2010, 0x2015), 0x2212], "-")
    | dict.fromkeys([0x2018, 0x2019], "'")
    | dict.fromkeys([0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), 0x2060, 0xFEFF], "")
)


@lru_cache(4096)  # the same few names are looked up for every record
def bare(name: str) -> str:
    """Return a name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_named(name: str, pattern: str) -> bool:
    """Return whether a name fits the pattern, whatever its letter case, spaces and punctuation."""
    return re.fullmatch(pattern, bare(name)) is not None


def plain(cell: str) -> str:
    """Return a cell without surrounding spaces, and without the `.0` that spreadsheets add to whole numbers."""
    cell = cell.strip()
    whole = _WHOLE_NUMBER.fullmatch(cell)
    return whole[1] if whole else cell


def visible(cell: str) -> str:
    """Return a cell as it looks, with one form for each space, dash and accented letter."""
    return " ".join((cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_LOOKALIKES)).split())


def tidied(spelling: str, others: Collection[str]) -> str:
    """Return the spelling, normalised if one of the others looks the same but has other characters."""
    form = visible(spelling)
    return form if any(other != spelling and visible(other) == form for other in others) else spelling


def loose(cell: str) -> str:
    """Return the form in which cells are compared: normalised, in lower case and without leading zeros."""
    return _LEADING_ZEROS.sub("", plain(visible(cell)).casefold())


def listed(names: Iterable[object], most: int = 6) -> str:
    """Return the first `most` names joined by commas, followed by the number of those left out."""
    texts = list(map(str, names))
    shown = ", ".join(texts[:most])
    if len(texts) > most:
        return f"{shown} and {len(texts) - most:,} more"
    return shown
