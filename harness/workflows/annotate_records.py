"""Annotates records as a stream: workers read the chunks ahead, while this process loads the model and applies it."""

import gc
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from nas1d.bench.annotation.episodes import Annotations, Episode, Timeline
from nas1d.bench.annotation.framing import Framing
from nas1d.bench.annotation.joining import Scores, make_timeline
from nas1d.bench.annotation.reading.chunks import Chunk, Failure, OpenedRecord, check_record, close_record, plan_chunks
from nas1d.bench.annotation.reading.pieces import ChunkSignal, read_chunk
from nas1d.bench.annotation.reading.strips import read_strips
from nas1d.bench.annotation.scoring import ChunkScorer
from nas1d.bench.data.ecg.entries import RecordEntry
from nas1d.bench.data.progress import with_progress
from nas1d.bench.inference.model import Model
from nas1d.bench.inference.screening import refuse_unconverted
from nas1d.harness.processes.keras_import import import_keras
from nas1d.harness.processes.quiet import quiet_libraries
from nas1d.harness.processes.workers import on_every_core
from nas1d.harness.workflows.model_records import refuse_absent_features
from nas1d.strategies.core.errors import InputError

_MAX_RECORDS_WITH_STRIPS = 100
_FEW_RECORDS = 5
_STRIPS_OF_FEW = 3  # for each label; more records get one each


def annotate_records(
    model: Model, framing: Framing, entries: list[RecordEntry], with_strips: bool, verbose: bool, is_command: bool
) -> Annotations:
    """Annotate each record. A problem with one is noted, so that the others go on.

    Only a command, whose process is its own, may import Keras without its optional parts.
    """
    result = Annotations()
    try:
        records = list(_checked_records(framing, entries, result.failures))
        refuse_absent_features(framing.config, [record.features for record in records])
        plans = [plan_chunks(record, framing) for record in records]
        chunks = [chunk for plan in plans for chunk in plan]
        if not chunks:
            return result
        # The workers get a model of their own, which has not loaded Keras and so is light to send.
        signals = on_every_core(partial(read_chunk, Model(model.folder), framing), chunks)
        if is_command:
            signals = _after_importing_keras(signals)
        if verbose:
            signals = iter(with_progress(signals, len(chunks), "Annotating", "chunks"))
        scorer = ChunkScorer(model, framing)
        for record, plan in zip(records, plans, strict=True):
            key = record.entry.key
            outcome = _annotate(model, framing, scorer, record, zip(plan, islice(signals, len(plan)), strict=True))
            if isinstance(outcome, Failure):
                result.failures[key] = outcome.reason
                continue
            result.timelines.append(outcome)
            if with_strips and len(result.strips) < _MAX_RECORDS_WITH_STRIPS:
                per_label = _STRIPS_OF_FEW if len(records) <= _FEW_RECORDS else 1
                result.strips[key] = read_strips(record, outcome, framing, per_label)
        next(signals, None)  # this ends the progress bar and the workers
    finally:
        close_record()
    return result


def _checked_records(framing: Framing, entries: list[RecordEntry], failures: dict[str, str]) -> Iterator[OpenedRecord]:
    """Yield the records that suit the model, and add the others to `failures`."""
    # A single record is opened here, so that the workers share it if it had to be read whole.
    mapper = map if len(entries) == 1 else on_every_core
    for entry, outcome in zip(entries, mapper(partial(check_record, framing), entries), strict=True):
        if isinstance(outcome, Failure):
            failures[entry.key] = outcome.reason
        else:
            yield outcome


def _after_importing_keras(signals: Iterator[ChunkSignal | Failure]) -> Iterator[ChunkSignal | Failure]:
    """Yield the chunks, and import Keras once the workers have been forked and are reading ahead."""
    gc.freeze()  # collections in the workers would otherwise walk, and so copy, every imported object
    for signal in signals:
        with quiet_libraries():
            import_keras()
        yield signal


def _annotate(
    model: Model,
    framing: Framing,
    scorer: ChunkScorer,
    record: OpenedRecord,
    chunks: Iterable[tuple[Chunk, ChunkSignal | Failure]],
) -> Timeline | Failure:
    """Score all of one record's chunks, and join them."""
    scores: list[Scores] = []
    unreadable: list[Episode] = []
    doubts: list[str] = []
    failure = None
    for chunk, signal in chunks:
        if isinstance(signal, Failure):
            failure = failure or signal
        elif not failure:
            with quiet_libraries():
                scores += [scorer.score(chunk, piece) for piece in signal.pieces]
            unreadable += signal.unreadable
            doubts += signal.doubts
    try:
        refuse_unconverted(np.array(doubts, object))
    except InputError as error:
        failure = failure or Failure(str(error))
    return failure or make_timeline(model, framing, record, Scores.join(scores, len(model.classes)), unreadable)
