"""Writes the report's folder."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from nas1d.bench.analysis.findings import Findings, study_findings
from nas1d.bench.results.reading import Results
from nas1d.bench.results.schemas import SCHEMAS
from nas1d.strategies.errors import InputError
from nas1d.tui.conclusion import best_model_line, conclusion
from nas1d.tui.exhibits import Exhibit, dataset_title, exhibits, rank_exhibit, recalls
from nas1d.tui.outcome import model_title, score_lines
from nas1d.tui.report.canvas import Plate, as_svg
from nas1d.tui.report.formats import write_tables
from nas1d.tui.report.model_figures import model_plates, signal_plate
from nas1d.tui.report.study_figures import comparison_plates, profile_plate, resource_plate
from nas1d.tui.summary import NOTHING_ENDED
from nas1d.tui.text import clock, compact, counted, printable

_MARK = ".nas1d-report"


@dataclass(frozen=True)
class _Picture:
    file: str
    encoded: str
    caption: str


class _Writer:
    """Turns findings into what the page shows, and keeps each table and figure as a file."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self.files: set[str] = set()
        self.tables: dict[str, list[tuple[str, Exhibit]]] = defaultdict(list)

    def dataset(self, findings: Findings) -> dict[str, object]:
        title, name, best = dataset_title(findings), findings.name, findings.best_run
        return {
            "name": name,
            "title": title,
            "conclusion": conclusion(findings),
            "tables": self.exhibits(exhibits(findings), title),
            "figures": self.pictures(comparison_plates(findings), name),
            "resources": self.pictures([resource_plate(findings)], name),
            "model": [best_model_line(findings, f"run {best['run_id']}"), f"{model_title(findings)}."] if best else [],
            "model_scores": list(score_lines(findings)),
            "model_figures": self.pictures(model_plates(findings), name),
            "model_tables": self.exhibits([recalls(findings)], title),
            "data": _data_facts(findings),
            "signals": self.pictures([signal_plate(findings)], name),
        }

    def exhibits(self, made: Iterable[Exhibit | None], dataset: str = "") -> list[Exhibit]:
        kept = [exhibit for exhibit in made if exhibit]
        for exhibit in kept:
            caption = exhibit.title if dataset in exhibit.title else f"{dataset}: {exhibit.title}"
            self.tables[exhibit.name].append((caption, exhibit))
        return kept

    def pictures(self, plates: Iterable[Plate], dataset: str) -> list[_Picture]:
        pictures = []
        for plate in plates:
            file, drawn = f"figures/{dataset}.{plate.name}.svg", as_svg(plate.figure).encode()
            (self._out / file).write_bytes(drawn)
            self.files.add(file)
            pictures.append(_Picture(file, base64.b64encode(drawn).decode(), plate.caption))
        return pictures


def write_report(results: Results, out: Path, target: float | None) -> list[Findings]:
    if results.runs.is_empty():
        raise InputError(f"{results.folder.path}: {NOTHING_ENDED} `watch` shows where the study stands")
    _claim(out)
    for name in SCHEMAS:
        with (out / f"{name}.parquet").open("wb") as file:
            getattr(results, name).write_parquet(file)
    del results.epochs  # the largest table, which no statistic needs
    every, writer = study_findings(results, target), _Writer(out)
    datasets = [writer.dataset(findings) for findings in every]
    ranks = writer.exhibits([rank_exhibit(every)])
    pages = Environment(
        loader=PackageLoader("nas1d.tui.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    page = pages.get_template("page.html").render(
        title=results.folder.path.resolve().name,
        progress=f"{len(results.runs)} of {counted(len(results.plan), 'run')} ended",
        took=clock(sum(results.runs["wall_s"])),
        created=results.study["created"],
        datasets=datasets,
        ranks=ranks,
        profiles=writer.pictures([profile_plate(every)] if ranks else [], "all"),
        settings=_settings(results),
        environment=_environment(results),
    )
    for name, tables in writer.tables.items():
        writer.files.update(write_tables(out, name, tables))
    (out / "index.html").write_text(page, "utf-8")
    _drop_stale(out, writer.files)
    return every


def _claim(out: Path) -> None:
    if out.exists() and not (out / _MARK).exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds other files than a report's; give an empty or new folder as --out")
    try:
        (out / "figures").mkdir(parents=True, exist_ok=True)
        (out / _MARK).touch()
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}; give another folder as --out") from error


def _drop_stale(out: Path, written: set[str]) -> None:
    """The mark lists the last report's tables and figures, so that only those are ever deleted."""
    stale = set((out / _MARK).read_text("utf-8").splitlines()) - written
    for path in (*out.iterdir(), *(out / "figures").iterdir()):
        if str(path.relative_to(out)) in stale:
            path.unlink()
    (out / _MARK).write_text("\n".join(sorted(written)), "utf-8")


def _data_facts(findings: Findings) -> dict[str, str]:
    about = findings.dataset
    parts = ", ".join(
        f"{compact(rows)} {part}" for part, rows in sorted(findings.part_sizes.items(), key=lambda one: -one[1])
    )
    facts = {
        "rows": f"{about['rows']:,} of {counted(about['length'], 'sample')} x {counted(about['channels'], 'channel')}",
        "task": about["task"],
        "classes": ", ".join(f"{label} ({rows:,})" for label, rows in about["classes"].items()),
        "subjects": f"{about['groups']:,}" if about["groups"] else "not known",
        "split": f"by {about['split_by']}, into {parts} rows{'; the test part was given' * about['split_given']}",
        "notes": " ".join(about["notes"]),
        "fingerprint": about["fingerprint"],
    }
    return {name: fact for name, fact in facts.items() if fact}


def _settings(results: Results) -> dict[str, str]:
    study = results.study
    settings = {name: value for name, value in study["settings"].items() if value not in (None, {})}
    settings |= {name: clock(settings[name]) for name in ("budget", "limit")}
    settings |= {"trials": settings.get("trials", "unlimited"), "caps": study["caps"]}
    for entry in study["strategies"]:
        options = f" with {json.dumps(entry['options'])}" * bool(entry["options"])
        settings[f"strategy {entry['label']}"] = f"{entry['name']}{options}, {counted(entry['repeats'], 'repeat')}"
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in settings.items()}


def _environment(results: Results) -> dict[str, str]:
    about = results.study["environment"]
    used = results.runs.select("hardware", "trainers", "precision").unique(maintain_order=True).rows()
    return {
        "runs used": " / ".join(
            f"{machine}, {counted(count, 'trainer')}, {precision}" for machine, count, precision in used
        ),
        "memory": f"{about['machine']['memory_bytes'] / 2**30:.0f} GiB",
        **{name: about[name] for name in ("platform", "python", "backend")},
        **({"image": ", ".join(about["images"])} if "images" in about else {}),
        "libraries": ", ".join(f"{name} {version}" for name, version in about["libraries"].items()),
    }
