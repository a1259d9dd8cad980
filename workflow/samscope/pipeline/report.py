"""The report: a run's tables, figures and verdicts, as one page that needs no other file."""

import base64
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from PIL import Image

from samscope.core.file_io import read_json, write_text
from samscope.papers.claims import VERDICT_MEANINGS
from samscope.papers.registry import ARTIFACTS, PAPERS, paper_number
from samscope.papers.terms import DATASETS, explain_stand_in, terms_in, topic_of
from samscope.pipeline.provenance import Provenance, merge_provenance, read_provenance
from samscope.pipeline.report_plan import TEMPLATE
from samscope.render.html import data_url, render_template
from samscope.render.labels import label, listed, number, stand_in_names, using_names
from samscope.render.tables import PANELS
from samscope.stats.estimates import read_cells

_LONGEST_SIDE = 1600
# A figure is shown half as large again as in print, which makes its text as large as the page's.
_SHOWN_PIXELS_PER_PIXEL = 0.48


@dataclass(frozen=True)
class Run:
    """What the report says about a run.

    `datasets` has those of each target that is shown, and `is_generated` says if any is the demo's.
    `absent` says why each other numbered target is missing. `flags` give the run's config.
    """

    datasets: Mapping[str, Sequence[str]]
    is_generated: bool
    absent: Mapping[str, str]
    flags: str


@dataclass(frozen=True)
class Item:
    """A table or figure in the `results` folder. Only the `files` that its job made are read."""

    target: str
    results: Path
    files: Collection[Path]

    @property
    def number(self) -> str:
        return paper_number(self.target)

    @property
    def about(self) -> str:
        return ARTIFACTS[self.target].about

    @cached_property
    def panels(self) -> list[dict[str, Any]]:
        """Read each panel's caption and HTML. A figure alone has none."""
        return read_json(self._table(f"/{PANELS}"))["panels"] if self._has(self._table("")) else []

    @cached_property
    def figure(self) -> dict[str, Any] | None:
        """Return any figure's picture, its size on the page and its caption."""
        if not self._has(self._figure(".png")):
            return None
        picture = Image.open(self._figure(".png")).convert("RGB")
        width, height = (round(side * _SHOWN_PIXELS_PER_PIXEL) for side in picture.size)
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
        picture.save(content := io.BytesIO(), "webp", quality=85)
        caption = self._figure(".txt").read_text(encoding="utf-8").strip()
        return {"url": data_url(content, "webp"), "size": (width, height), "caption": caption}

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Read the numbers behind it. A gallery has none."""
        path = self._table(".csv")
        return read_cells(path) if self._has(path) else pd.DataFrame(columns=["stand_ins"])

    @property
    def terms(self) -> dict[str, str]:
        """Explain the terms in its captions, its first panel, and a plot's titles."""
        texts = [self.figure["caption"]] if self.figure else []
        for panel in self.panels[:1]:
            texts += [panel["caption"], re.sub("<[^>]*>", " ", panel["html"])]
        return terms_in(" ".join([*texts, *set(self.cells.get("panel", ()))]))

    def downloads(self) -> Iterator[tuple[str, str, str]]:
        """Yield the title, the file name and the data URL of each file that it offers."""
        files = {
            "PDF": self._figure(".pdf"),
            "Figure's LaTeX" if self.panels else "LaTeX figure": self._figure(".tex"),
            "CSV": self._table(".csv"),
            "LaTeX": self._table(".tex"),
            "Bare tabular": self._table("/tabular.tex"),
        }
        return (self._offer(title, path) for title, path in files.items() if self._has(path))

    def panel_download(self, name: str) -> tuple[str, str, str]:
        """Return the download of a further panel's LaTeX."""
        return self._offer("LaTeX", self._table(f"/{name}.tex"))

    @cached_property
    def provenance(self) -> Provenance:
        files = self._table(".csv"), self._figure(".png")
        return merge_provenance(read_provenance(self.results, path) for path in files)

    def _offer(self, title: str, path: Path) -> tuple[str, str, str]:
        name = path.name if path.stem == self.target else f"{self.target}_{path.name}"
        if path.suffix == ".pdf":
            content = base64.b64encode(path.read_bytes()).decode()
            return title, name, f"data:application/pdf;base64,{content}"
        content = quote(path.read_bytes(), safe=" ,;:=()[]{}/\\$@")
        return title, name, f"data:text/{path.suffix[1:]};charset=utf-8,{content}"

    def _has(self, path: Path) -> bool:
        return path in self.files or path.parent in self.files

    def _table(self, ending: str) -> Path:
        return self.results / f"tables/{self.target}{ending}"

    def _figure(self, ending: str) -> Path:
        return self.results / f"figures/{self.target}{ending}"


def write_report(files: list[Path], out: Path, *, run: dict, names: dict[str, str]) -> None:
    """Put the page together from the `files` of the run's targets, which lie below its folder."""
    results, facts = out.parent, Run(**run)
    items = {target: Item(target, results, files) for target in facts.datasets}
    sections = {
        name: [items[target] for target in _in_order(name) if target in items] for name in PAPERS
    }
    sections["ours"] = [item for item in items.values() if not item.number]
    sections = {name: shown for name, shown in sections.items() if shown}
    scorecard = (
        Item("scorecard", results, files) if results / "tables/scorecard.csv" in files else None
    )
    with using_names(names):
        page = render_template(
            TEMPLATE,
            run=facts,
            papers=PAPERS,
            sections=sections,
            sources={name: _sources(shown, facts) for name, shown in sections.items()},
            described={} if facts.is_generated else _described_datasets(facts),
            figure_in=_figure_in,
            items=items,
            has_stand_ins=any(item.cells["stand_ins"].any() for item in items.values()),
            absent={name: _absent(name, facts) for name in PAPERS},
            scorecard=scorecard,
            claims=scorecard and _claims(scorecard.cells),
            source_name=_source_name,
            meanings=VERDICT_MEANINGS,
            notes=_notes(items),
            terms_in=terms_in,
            provenance=merge_provenance(item.provenance for item in items.values()),
        )
    write_text(out, page)


def _in_order(paper: str) -> list[str]:
    return [f"{paper}_{name}" for name in PAPERS[paper].order.split()]


def _sources(items: Sequence[Item], run: Run) -> dict[str, str]:
    """Name the data sets, the networks and the stand-ins behind some items."""
    datasets = [label(name) for item in items for name in run.datasets[item.target]]
    networks = [name for item in items for name in item.provenance.get("weights", ())]
    stand_ins = stand_in_names(x for item in items for x in item.cells["stand_ins"].unique())
    of_data = {name: x for name in datasets for x in stand_ins if f"{x} (".startswith(f"{name} (")}
    return {
        "datasets": ", ".join(dict.fromkeys(datasets)),
        "unchanged_datasets": ", ".join(x for x in dict.fromkeys(datasets) if x not in of_data),
        "stand_in_datasets": ", ".join(of_data.values()),
        "networks": listed(networks),
        "other_stand_ins": " ".join(
            explain_stand_in(x) for x in stand_ins if x not in of_data.values()
        ),
    }


def _described_datasets(run: Run) -> dict[str, str]:
    """Say what the run's known data sets show. Those that show the same share an entry."""
    used = {label(name) for names in run.datasets.values() for name in names}
    alike: dict[str, list[str]] = {}
    for name in filter(used.__contains__, DATASETS):
        alike.setdefault(DATASETS[name], []).append(name)
    return {", ".join(names): about for about, names in alike.items()}


def _absent(paper: str, run: Run) -> dict[str, str]:
    """List a paper's tables and figures that aren't shown, by the reason."""
    reasons: dict[str, list[str]] = {}
    for target in filter(run.absent.__contains__, _in_order(paper)):
        reasons.setdefault(run.absent[target], []).append(paper_number(target))
    return {reason: listed(numbers) for reason, numbers in reasons.items()}


def _claims(card: pd.DataFrame) -> pd.DataFrame:
    """Add each claim's `topic`, and as text `theirs`, `ours` and any `fair`ly measured figure."""
    is_percent, is_count = card["description"].str.contains("%"), card["claim"].str.contains("wins")
    styles = pd.Series("z.2f", card.index).mask(is_percent, "+z.1f").mask(is_count, ".0f")
    units = (" of " + card["n"].astype(str)).where(is_count, "").mask(is_percent, "%")

    def figures(column: str) -> pd.Series:
        values = pd.to_numeric(card[column], errors="coerce")
        return values.combine(styles, number).astype(str).where(values.notna(), "")

    def as_text(*columns: str) -> pd.Series:
        value, low, high = map(figures, columns)
        value = (value + units).where(value != "", "n/a")
        return value + (" [" + low + ", " + high + "]").where(low != "", "")

    ours, judged = (
        as_text("value", "ci_low", "ci_high"),
        as_text("judged", "judged_low", "judged_high"),
    )
    stated = card["stated"].str.removeprefix("'")  # The CSV file guards +22%.
    from_tables = (figures("published") + units).where(card["published"].notna(), "")
    theirs = stated.where(stated != "", from_tables)
    theirs = theirs.mask(stated == "similar", "similar, at " + from_tables)
    fair = judged.where(judged != ours, "")
    return card.assign(topic=card["claim"].map(topic_of), theirs=theirs, ours=ours, fair=fair)


def _figure_in(item: Item, style: str = "z.2f", column: str = "value", **keys: str) -> str:
    """Return the figure of the item's cell with these keys, or "" if it has none."""
    cells = item.cells[(item.cells[list(keys)] == list(keys.values())).all(axis=1)]
    return "".join(number(value, style) for value in cells[column].dropna()[:1])


def _notes(items: Mapping[str, Item]) -> dict[str, list[str]]:
    """List the targets that each note of the provenance is about."""
    notes: dict[str, list[str]] = {}
    for target, item in items.items():
        for note in item.provenance.get("notes", ()):
            notes.setdefault(note, []).append(target)
    return notes


def _source_name(source: str) -> str:
    """Shorten a local path of weights to its last name, since a report is made to be shared."""
    return Path(source).name if source.startswith(("/", "~")) else source
