"""Reads a NumPy `.npz` file."""

import json
import math
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, require_within_limit
from nas1d.bench.data.ecg.config import Preparation, PreprocessingConfig
from nas1d.bench.data.features import checked_features, feature_places, find_feature
from nas1d.bench.data.labels.label_lists import has_label_columns, names_in
from nas1d.bench.data.labels.targets import MULTILABEL
from nas1d.bench.data.readers import names
from nas1d.bench.data.readers.rates import RATE_NAME, TIME_NAME, rate_of_time_rows, rate_of_values
from nas1d.bench.data.readers.tabular.feature_columns import features_of_columns
from nas1d.bench.data.reading import RawRows, ReadOptions, rows_where
from nas1d.bench.data.signals import Signals
from nas1d.bench.tasks import TASKS
from nas1d.strategies.core.errors import InputError, naming

_VALUES_PER_READ = 2**18
# The first pattern that any array fits wins. Passing over a subject's key would put them on both sides of the split.
_SPELLINGS = {
    "x": ("x",),
    "lengths": ("lengths",),
    "y": ("y",),
    "groups": ("groups", names.SUBJECT, names.PERSON_NAME, names.ID, names.GROUP),
    "records": (names.RECORD,),
    "split": ("splits?",),
    "recipe": ("recipe",),
    "features": ("features",),
    "feature_names": ("featurenames",),
}


def read_npz(path: Path, reading: ReadOptions) -> RawRows:
    """Read the arrays that are needed from an .npz file, and note those that are not used."""
    try:
        with zipfile.ZipFile(path) as archive:
            titles = [member.removesuffix(".npy") for member in archive.namelist()]
            return named_array_rows(titles, partial(_read_array, archive), reading)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"not a whole .npz file ({error}); save it again with numpy.savez") from error


def named_array_rows(titles: list[str], read: Callable[..., NDArray[Any]], reading: ReadOptions) -> RawRows:
    """Return the rows of a file of named arrays. `read(title, is_signals=False)` gives one of them."""
    members = _members(titles, reading)
    arrays = {name: read(title, is_signals=name == "x") for name, title in members.items()}
    if "lengths" in arrays and not _is_end_to_end(arrays):
        del arrays["lengths"], members["lengths"]
    if "classes" in titles and "classes" not in reading.ignore and _has_label_columns(arrays, reading):
        arrays["classes"], members["classes"] = read("classes"), "classes"
    if "starts" in titles and "records" in arrays and _recipe(arrays):
        arrays["starts"], members["starts"] = read("starts"), "starts"
    unused = [title for title in titles if title not in members.values()]
    if reading.features:
        taken = [members.get(name) for name in ("x", "y", "lengths", "features", "feature_names", "recipe")]
        arrays |= _chosen_features(read, arrays, [title for title in titles if title not in taken], reading.features)
        unused = [title for title in unused if find_feature(reading.features, title) is None]
    candidates = [title for title in unused if title not in (*reading.ignore, reading.label)]
    rates = _stated_rates(read, candidates, arrays["x"].shape)
    others = [repr(title) for title in unused if title not in rates]
    rows = array_rows(arrays, reading, (f"Not used: {names.listed(others)}.",) if others else ())
    return replace(rows, rate=rows.rate or next(iter(rates.values()), None))


def _chosen_features(
    read: Callable[..., NDArray[Any]], arrays: dict[str, NDArray[Any]], others: list[str], wanted: tuple[str, ...]
) -> dict[str, NDArray[Any]]:
    """Return `features` and `feature_names` for the wanted names: columns of `features`, or else `others` arrays."""
    stored: dict[str, NDArray[Any]] = {}
    if "features" in arrays:
        rows = arrays.get("lengths", arrays["x"]).shape[0] if arrays["x"].ndim else 0
        features, feature_names = checked_features(arrays["features"], _feature_names(arrays), rows)
        stored = dict(zip(feature_names, features.T, strict=True))
    titles = [*stored, *(title for title in others if find_feature(list(stored), title) is None)]
    chosen = [titles[place] for place in feature_places(titles, wanted)]
    columns = {title: stored[title] if title in stored else read(title) for title in chosen}
    features, feature_names = features_of_columns(columns)
    return {"features": features, "feature_names": np.array(feature_names)}


def _feature_names(arrays: dict[str, NDArray[Any]]) -> tuple[str, ...]:
    return names_in(arrays["feature_names"]) if "feature_names" in arrays else ()


def _is_end_to_end(arrays: dict[str, NDArray[Any]]) -> bool:
    """Return whether `lengths` divides x into rows. Where x has rows of its own, it is an array like any other."""
    x, lengths = arrays["x"], arrays["lengths"]
    has_rows = x.shape[:1] in (lengths.shape, arrays.get("y", lengths).shape[:1])
    return x.ndim in (1, 2) and lengths.ndim == 1 and not has_rows


def _has_label_columns(arrays: dict[str, NDArray[Any]], reading: ReadOptions) -> bool:
    """Return whether y has columns for `classes` to name. Beside any other y, that is an array like any other."""
    return "y" in arrays and (has_label_columns(arrays["y"]) or reading.task == MULTILABEL)


def _stated_rates(read: Callable[..., NDArray[Any]], titles: list[str], shape: tuple[int, ...]) -> dict[str, float]:
    """Return the arrays that hold the rate or the samples' times, each with its rate. `shape` is that of x."""
    rates = {}
    for title in (title for title in titles if names.is_named(title, f"{RATE_NAME}|{TIME_NAME}")):
        try:
            values = read(title)
        except InputError:  # the rows can be read without it
            continue
        if names.is_named(title, RATE_NAME):
            rates[title] = rate_of_values(title, values)
        elif values.dtype.kind in "iuf" and values.shape in (shape[1:2], shape[:2]) and values.shape != shape[:1]:
            rates[title] = rate_of_time_rows(title, np.atleast_2d(values))
    return {title: rate for title, rate in rates.items() if rate}


def array_rows(arrays: dict[str, NDArray[Any]], reading: ReadOptions, notes: tuple[str, ...] = ()) -> RawRows:
    """Return the rows of arrays that have the standard names. `where` is the one that --test-where looks at."""
    recipe = _recipe(arrays)
    try:
        preparation = Preparation(
            PreprocessingConfig.stored(recipe),
            recipe.get("label"),
            tuple(map(str, recipe.get("positive") or ())),
            {str(reason): int(count) for reason, count in recipe.get("excluded", {}).items()},
        )
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError("its recipe is damaged; prepare it again") from error
    return RawRows(
        Signals.of_samples(arrays["x"], arrays["lengths"]) if "lengths" in arrays else arrays["x"],
        arrays.get("y"),
        arrays.get("groups"),
        arrays.get("records"),
        arrays.get("split"),
        chosen=rows_where(reading.test_where, arrays["where"]) if reading.test_where else None,
        split_by_rule=bool(recipe.get("test_where")),
        task=recipe.get("task") if recipe.get("task") in list(TASKS) else None,
        channels=tuple(map(str, recipe.get("channels") or recipe.get("leads") or ())),
        classes=names_in(arrays["classes"]) if "classes" in arrays else (),
        known_overlap=tuple(map(str, recipe.get("known_overlap") or ())),
        notes=notes,
        preparation=preparation,
        subgroups={name: arrays[subgroup_array(name)] for name in reading.by},
        rate=preparation.recipe.rate if preparation.recipe else None,
        starts=arrays.get("starts") if recipe else None,
        features=arrays.get("features"),
        feature_names=_feature_names(arrays),
    )


def subgroup_array(column: str) -> str:
    """Return the name of the array that holds a --by column."""
    return f"by_{names.bare(column)}"


def _recipe(arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """Return what `prepare` recorded. A user's own array of that name is ignored."""
    try:
        recipe = json.loads(str(arrays.get("recipe")))
    except ValueError:
        return {}
    return recipe if isinstance(recipe, dict) and "prepared_by" in recipe else {}


def _members(titles: list[str], reading: ReadOptions) -> dict[str, str]:
    """Map each standard name to the array in the file that stands for it."""

    def matching(pattern: str) -> list[str]:
        return [title for title in titles if names.is_named(title, pattern)]

    if parts := matching(r"x(train|val|valid|test)|(train|val|valid|test)x"):
        raise InputError(
            f"it holds {parts[0]!r}; join the parts into x and y, and add an array split "
            "that says train, validation or test for each row"
        )
    held = f"it holds {names.listed(map(repr, titles)) or 'nothing'}"
    requested = {"y": reading.label, "groups": reading.group, "where": reading.test_where and reading.test_where.column}
    members: dict[str, str] = {}
    for name, patterns in (_SPELLINGS | {"where": ()}).items():
        if title := requested.get(name):
            matches = matching(re.escape(names.bare(title)))
            if not matches:
                raise InputError(f"it has no array {title!r}; {held}")
        else:
            matches = next(filter(None, map(matching, patterns)), [])
        if len(matches) > 1:
            raise InputError(f"both {matches[0]!r} and {matches[1]!r} could be {name}; keep one")
        if matches and matches[0] not in reading.ignore:
            members[name] = matches[0]
    # --label or --group may have named it.
    if "features" not in members or list(members.values()).count(members["features"]) > 1:
        members = {name: title for name, title in members.items() if name not in ("features", "feature_names")}
    for column in reading.by:
        matches = matching(f"(by)?{re.escape(names.bare(column))}")
        if not matches:
            remedy = f"; prepare it again with --by {column}" if "recipe" in members else ""
            raise InputError(f"it has no array {column!r}; {held}{remedy}")
        members[subgroup_array(column)] = matches[0]
    if reading.model_length and "x" in members:
        needed = ["x", "lengths", "records", "recipe"]
        if reading.unit == "subject":
            needed.append("groups")
        if reading.features:
            needed += ["features", "feature_names"]
        return {name: title for name, title in members.items() if name in needed}
    if "y" not in members and "recipe" in members:
        raise InputError("it has no labels; prepare it again with --label or --bmi")
    if not {"x", "y"} <= members.keys():
        raise InputError(f"it must hold the arrays x and y, as numpy.savez(file, x=..., y=...) saves; {held}")
    return members


def _read_array(archive: zipfile.ZipFile, title: str, is_signals: bool = False) -> NDArray[Any]:
    """Read one array, unless it is too large or holds Python objects."""
    with archive.open(f"{title}.npy") as file, naming(repr(title)):
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran_order, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                "it holds Python objects, which are unsafe to load; save text with "
                "numpy.array(values, dtype=str), and unequal rows end to end as x, with an array lengths"
            )
        require_within_limit([*shape, dtype.itemsize // 8] if dtype.itemsize > 8 else shape)
        if is_signals and dtype == np.float64 and not is_fortran_order:
            return _read_as_float32(file, shape)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _read_as_float32(file: IO[bytes], shape: tuple[int, ...]) -> Floats:
    """Read float64 values a piece at a time. Reading them all first would take three times the memory."""
    values = np.empty(math.prod(shape), np.float32)
    for start in range(0, len(values), _VALUES_PER_READ):
        piece = values[start : start + _VALUES_PER_READ]
        # A value that overflows is refused later, as an infinite one.
        with np.errstate(over="ignore"):
            piece[:] = np.frombuffer(file.read(2 * piece.nbytes), np.float64, count=len(piece))
    return values.reshape(shape)
