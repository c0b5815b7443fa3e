"""Preprocesses a cohort's records, and gathers their rows and the list of what was excluded."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Texts, require_within_limit
from nas1d.bench.data.ecg.config import (
    EXTRA_BEAT,
    MISSED_BEAT,
    RHYTHM,
    PreprocessingConfig,
    RecordSelection,
    with_labelling,
)
from nas1d.bench.data.ecg.entries import Cohort, Exclusion, RecordEntry
from nas1d.bench.data.ecg.metadata import RecordProfile
from nas1d.bench.data.ecg.prepared_records import PreparedRecord, kept_record
from nas1d.bench.data.ecg.signal_cache import SignalCache
from nas1d.bench.data.labels.diagnosis_codes import against_the_rest, codes_held, codes_in
from nas1d.bench.data.labels.label_lists import lists_labels, read_multi_hot
from nas1d.bench.data.labels.targets import MULTILABEL
from nas1d.bench.data.progress import with_progress
from nas1d.bench.data.readers.names import MISSING_KEY, bare, listed, loose
from nas1d.bench.data.readers.npz import subgroup_array
from nas1d.bench.data.readers.tabular.sheet import typed_labels
from nas1d.bench.data.signals import Signals
from nas1d.strategies.core.errors import InputError, naming

_HOW_TO_SHRINK = "keep fewer records or leads, or lower --rate"

Mapper = Callable[[Callable[[RecordEntry], Any], Sequence[RecordEntry]], Iterable[Any]]


@dataclass(frozen=True)
class PreparedCohort:
    """Holds the arrays that `prepare` saves, and what it reports about them."""

    arrays: dict[str, NDArray[Any]]  # empty if no row was left
    recipe: PreprocessingConfig
    drops: list[Exclusion]
    notes: list[str]


def prepare(cohort: Cohort, config: PreprocessingConfig, mapper: Mapper = map) -> PreparedCohort:
    """Turn a cohort's records into rows. `mapper` works as `map` does, and may use several processes."""
    config, selection = with_labelling(config, cohort.selection)
    if config.annotator and config.annotation != RHYTHM and not config.beats:  # a window has all its beats' labels
        selection = replace(selection, task=selection.task or (None if selection.positive else MULTILABEL))
    cohort, notes = replace(cohort, selection=selection), list(cohort.notes)
    if cohort.cache:
        if not cohort.cache.is_current:
            notes += _fill_cache(cohort.cache, config, mapper)
        results = _cached_records(cohort.cache, config, selection)
    else:
        # The ECG libraries load slowly, and cached records need none of them.
        from nas1d.bench.data.ecg.record_reading import prepare_record
        from nas1d.bench.data.ecg.survey import complete_preprocessing

        config, survey_notes = complete_preprocessing(cohort, config)
        notes += survey_notes
        _are_lists(_table_labels(cohort), selection)  # unclear labels are refused before the slow work starts
        results = _mapped(mapper, partial(prepare_record, config, selection), cohort.entries)
    records, record_exclusions = _distinct_records(results, channels=len(config.channels))
    exclusions = [*cohort.exclusions, *record_exclusions]
    if not records:
        return PreparedCohort({}, config, exclusions, notes)
    if not selection.as_published and (lacking := [record.key for record in records if record.has_unrecorded_leads]):
        notes.append(f"Kept, with a few leads that are 0 throughout (--most-bad 0 drops them): {listed(lacking)}.")
    if outside := [f"{record.key} ({record.intervals_outside:,})" for record in records if record.intervals_outside]:
        notes.append(f"Some intervals lie wholly outside their records, so check their unit: {listed(outside)}.")

    arrays: dict[str, NDArray[Any]] = {
        "groups": _for_each_row(records, [record.subject or record.key for record in records]),
        "records": _for_each_row(records, [record.key for record in records]),
    }
    if config.has_row_labels or config.stride or config.context:
        # A split then knows which rows overlap, and need not find that out from their samples.
        arrays["starts"] = np.concatenate([record.starts for record in records])
    if config.feature_names:
        arrays["features"], arrays["feature_names"] = _features(records, config), np.array(config.feature_names)
    if config.detect_peaks and config.annotation != RHYTHM:
        notes.append(_detection_note(exclusions, kept=len(arrays["records"])))
    if selection.label or config.has_row_labels:
        labels = [label for record in records for label in record.labels]
        if selection.positive:
            binary_labels, classes = against_the_rest(np.array(labels), selection.positive)
            labels = binary_labels.tolist()
            exclusions = _with_binary_labels(exclusions, selection.positive, classes)
        if _are_lists(labels, selection):
            selection = replace(selection, task=MULTILABEL)
            names, arrays["y"] = read_multi_hot(np.array(labels), len(labels), known=cohort.label_names)
            arrays["classes"] = np.array(names, str)
        else:
            arrays["y"] = _label_array(labels, record_keys=arrays["records"], selection=selection)
    for index, name in enumerate(selection.by):
        arrays[subgroup_array(name)] = _for_each_row(records, [record.subgroups[index] for record in records])
    if selection.test_where or selection.split:
        parts = _for_each_row(records, [record.part for record in records])
        if "train" in parts and "test" in parts:
            arrays["split"] = parts
        elif cohort.standard_split or selection.split:
            notes.append("The records are all on one side of the given split, so it is left out.")
        else:
            share = "every" if "test" in parts else "no"
            raise InputError(
                f"--test-where: {selection.test_where} in {share} record that was kept; "
                "give a condition that holds for only some of them"
            )
    arrays["recipe"] = np.array(json.dumps(_provenance(replace(cohort, selection=selection), config, exclusions)))
    cached = cohort.cache.take([record.key for record in records]) if cohort.cache else None
    return PreparedCohort((cached or _take_signals(records)).as_arrays() | arrays, config, exclusions, notes)


def _features(records: list[PreparedRecord], config: PreprocessingConfig) -> Floats:
    """Return the rows' side features, and refuse a column that no record fills."""
    features = np.concatenate([record.features for record in records if record.features is not None])
    for name, column in zip(config.feature_names, features.T, strict=True):
        if name in config.features and np.isnan(column).all():
            raise InputError(f"no record has a value for the feature {name!r}; give it in a --labels table")
    return features


def _detection_note(exclusions: list[Exclusion], kept: int) -> str:
    """Return how the detected beats compare with the annotated ones. `kept` is the number of rows."""
    counts = Counter[str]()
    for exclusion in exclusions:
        counts[exclusion.reason] += exclusion.rows or 0
    annotated = kept + counts.total() - counts[EXTRA_BEAT]
    return (
        f"The detector missed {counts[MISSED_BEAT]:,} of {annotated:,} annotated beats "
        f"({counts[MISSED_BEAT] / annotated:.2%}), and found {counts[EXTRA_BEAT]:,} that are not annotated. "
        "Neither kind is a row, so no score counts them."
    )


def _table_labels(cohort: Cohort) -> list[str]:
    """Return the labels that the cohort's table gives."""
    name = bare(cohort.selection.label or "")
    cells = (entry.metadata.get(name, "") for entry in cohort.entries)
    return [cell for cell in cells if cell.lower() not in MISSING_KEY]


def _are_lists(labels: list[str], selection: RecordSelection) -> bool:
    """Return whether each label is a list of several to train on, and refuse those that may or may not be."""
    if selection.positive or selection.raw_labels:
        return False
    if selection.task:
        return selection.task == MULTILABEL
    distinct = list(dict.fromkeys(labels))
    return bool(distinct) and typed_labels(distinct)[0].dtype.kind == "U" and lists_labels(distinct)


def _mapped(mapper: Mapper, function: Callable[[RecordEntry], Any], entries: Sequence[RecordEntry]) -> Iterable[Any]:
    return with_progress(mapper(function, entries), len(entries), "Preparing", "records")


def _fill_cache(cache: SignalCache, config: PreprocessingConfig, mapper: Mapper) -> list[str]:
    """Read every record into the cache, and return a note if it could not be saved."""
    from nas1d.bench.data.ecg.record_reading import whole_signal

    cache.fill(partial(_mapped, mapper, partial(whole_signal, config)))
    try:
        cache.save()
    except OSError as error:
        return [f"The records will be read again next time: {cache.path.parent} cannot be written ({error.strerror})."]
    return []


def _cached_records(
    cache: SignalCache, config: PreprocessingConfig, selection: RecordSelection
) -> Iterable[PreparedRecord]:
    """Yield the records with their cached signals. One that the cache lacks is tried again, for its reason."""
    for entry in cache.entries:
        profile, x = RecordProfile(entry.metadata, selection), cache.get(entry.key)
        if reason := profile.exclusion_reason:
            yield PreparedRecord(entry.key, [Exclusion(entry.key, profile.label, reason=reason)])
        elif x is not None:
            record = kept_record(entry.key, profile, selection, x=x[None], labels=[profile.label])
            yield _with_features(record, config, entry) if config.features else record
        else:
            from nas1d.bench.data.ecg.record_reading import prepare_record

            yield prepare_record(config, selection, entry)


def _with_features(record: PreparedRecord, config: PreprocessingConfig, entry: RecordEntry) -> PreparedRecord:
    """Return a cached record with its side features, or its exclusion if one of them is no number."""
    from nas1d.bench.data.ecg.cutting import DroppedError
    from nas1d.bench.data.ecg.side_features import with_record_features

    try:
        return replace(record, features=with_record_features(None, 1, config, entry.metadata))
    except DroppedError as error:
        return PreparedRecord(entry.key, [Exclusion(entry.key, record.labels[0], reason=str(error))])


def _distinct_records(results: Iterable[PreparedRecord], channels: int) -> tuple[list[PreparedRecord], list[Exclusion]]:
    """Return the distinct records that have valid rows, and what was excluded."""
    exclusions = []
    copies = defaultdict[bytes | str, list[PreparedRecord]](list)
    samples = 0
    for record in results:
        identity = record.digest or record.key
        if record.labels and identity in copies:
            record.x = record.x[:0].copy()  # a duplicate's signal is never used, so its memory is freed
        else:
            exclusions += record.exclusions
            samples += record.x.size // channels
            with naming("the output"):
                require_within_limit((samples, channels), _HOW_TO_SHRINK)
        if record.labels:
            copies[identity].append(record)
    records, duplicates = _without_duplicates(copies.values())
    return records, exclusions + duplicates


def _without_duplicates(copies: Iterable[list[PreparedRecord]]) -> tuple[list[PreparedRecord], list[Exclusion]]:
    """Keep the first of the records that have the same signal, or none of them if their labels disagree."""
    records, exclusions = [], []
    for first, *others in copies:
        if any(_codes(other) != _codes(first) for other in others):
            for record in (first, *others):
                exclusions.append(Exclusion(record.key, record.labels[0], reason="duplicates with different labels"))
        else:
            records.append(first)
            for record in others:
                exclusions.append(Exclusion(record.key, record.labels[0], reason="duplicate", detail=f"of {first.key}"))
    return records, exclusions


def _codes(record: PreparedRecord) -> set[str]:
    """Return the codes of a record's first label, whose order and spelling do not matter."""
    return set(map(loose, codes_in(record.labels[0])))


def _with_binary_labels(
    exclusions: list[Exclusion], positive: Sequence[str], classes: tuple[str, str]
) -> list[Exclusion]:
    """Return the exclusions with each label replaced by the negative or the positive class."""
    negative_class, positive_class = classes
    relabelled = []
    for exclusion in exclusions:
        if exclusion.label:
            label = positive_class if codes_held(exclusion.label, positive) else negative_class
            exclusion = replace(exclusion, label=label)
        relabelled.append(exclusion)
    return relabelled


def _for_each_row(records: list[PreparedRecord], values: list[str]) -> Texts:
    """Repeat each record's value for each of its rows."""
    return np.repeat(values, [len(record.labels) for record in records])


def _label_array(labels: list[str], record_keys: Texts, selection: RecordSelection) -> NDArray[Any]:
    """Return the rows' labels as numbers or as text, and refuse those that cannot be trained on."""
    if selection.task == MULTILABEL and not selection.positive:
        return np.array(labels)  # a model's labels are found in them later
    y, stray = typed_labels(labels)
    if stray is not None:
        raise InputError(
            f"record {record_keys[stray]} has the label {str(y[stray])!r}, where the others have numbers; correct it"
        )
    return y


def _provenance(cohort: Cohort, config: PreprocessingConfig, exclusions: list[Exclusion]) -> dict[str, Any]:
    """Return the JSON that is saved beside the rows, which says how they were made."""
    selection = cohort.selection
    test_where = None if cohort.standard_split else selection.test_where
    excluded = Counter[str]()
    for exclusion in exclusions:
        if exclusion.rows is None:
            excluded[exclusion.reason] += 1
        elif exclusion.reason in (MISSED_BEAT, EXTRA_BEAT):  # every score of these rows must be read beside them
            excluded[f"{exclusion.reason} (beats)"] += exclusion.rows
    return {
        "prepared_by": f"nas1d-bench {version('nas1d-bench')}",
        **asdict(config),
        "channels": config.channels,
        "label": selection.label,
        "positive": selection.positive,
        "task": None if selection.positive else selection.task,
        "excluded": excluded,
        "keep": [condition.redacted for condition in selection.keep],
        "exclude": [condition.redacted for condition in selection.exclude],
        "test_where": test_where.redacted if test_where else None,
        "known_overlap": cohort.known_overlap,
    }


def _take_signals(records: list[PreparedRecord]) -> Signals:
    """Move the records' signals into one array. The records let go of theirs, so that memory is not held twice."""
    pieces = []
    for record in records:
        pieces.append(record.x)
        del record.x
    return Signals.join(pieces)
