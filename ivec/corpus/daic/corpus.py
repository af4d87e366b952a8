"""DAIC-WOZ and E-DAIC: split files, and the sessions that they list."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ivec.audio.source import AudioSource
from ivec.corpus.daic import errata
from ivec.corpus.daic.layout import NEEDED, SYNTHETIC_MARKER, Layout, SessionFiles
from ivec.corpus.labels import checked_score, label_of, parse_gender, parse_label, whole_number
from ivec.corpus.loading import Entry
from ivec.corpus.session import SPLITS, Gender
from ivec.corpus.settings import CorpusSettings
from ivec.corpus.survey import Survey
from ivec.errors import IvecError, listed
from ivec.io.files import StoredFile
from ivec.io.text_tables import Row, Table, read_table, simplified
from ivec.parallel import thread_map

_COLUMNS = {
    "session": ["Participant_ID"],
    "label": ["PHQ8_Binary", "PHQ_Binary"],
    "score": ["PHQ8_Score", "PHQ_Score"],
    "gender": ["Gender"],
}
_GENDER_CODES = {"0": "f", "1": "m"}
_WITHHELD = "-1"  # a popular preprocessing tool fills the test split's empty columns with it


@dataclass
class _Listing:
    split: str
    where: str
    label: int | None
    score: float | None
    gender: Gender | None


def read_split_file(path: str) -> Table:
    return read_table(StoredFile(path), _COLUMNS, ["session"])


def is_official(tables: Iterable[Table]) -> bool:
    """DAIC-WOZ itself has only its own session numbers, and either the PHQ-8 items or most of its sessions."""
    names, has_items = set(), False
    for table in tables:
        names |= {whole_number(row.get("session")) for row in table.rows}
        has_items |= "phq8nointerest" in map(simplified, table.columns)
    return names <= errata.SESSIONS and (has_items or len(names) > len(errata.SESSIONS) // 2)


def read_daic(root: Path, layout: Layout, survey: Survey) -> None:
    extended = _is_extended(layout)
    survey.kind = "e-daic" if extended else "daic-woz"
    if not layout.split_files:
        form = "labels/{}_split.csv" if extended else "{}_split_Depression_AVEC2017.csv"
        raise IvecError(
            f"{root} holds {len(layout.sessions)} session(s) but no split files. Download {form.format('train')}, "
            f"{form.format('dev')} and {form.format('test') if extended else 'full_test_split.csv'} into it."
        )
    tables = []
    for split in SPLITS:
        for path in layout.split_files.get(split, []):
            with survey.attempt():
                tables.append((split, read_split_file(path)))
    survey.synthetic = (root / SYNTHETIC_MARKER).exists()
    if is_official(table for _, table in tables):
        survey.kind, survey.official = "daic-woz", True
    listings = _listings(tables, survey)
    if not survey.problems and (unlisted := layout.sessions - survey.names):
        survey.notes.append(f"Left out {len(unlisted)} session(s) that no split file lists: {listed(unlisted)}.")
    _follow_scores(listings, survey)
    survey.load(_entries(root, layout, listings, survey))


def _is_extended(layout: Layout) -> bool:
    names = [Path(path).name.lower() for paths in layout.split_files.values() for path in paths]
    if names:
        return not any("avec2017" in name or name.startswith("full_") for name in names)
    return any(not path.lower().endswith(".zip") for paths in layout.archives.values() for path in paths)


def _listings(tables: list[tuple[str, Table]], survey: Survey) -> dict[str, _Listing]:
    listings: dict[str, _Listing] = {}
    for split, table in tables:
        if split != "test" and not {"label", "score"} & set(table.columns):
            survey.refuse(f"{table.file} has neither a PHQ8_Binary nor a PHQ8_Score column. Download it again.")
            continue
        if not table.rows:
            survey.refuse(f"{table.file} lists no participants. Download it again, or remove it.")
        for row in table.rows:
            name = whole_number(row.get("session"))
            if not name.isdigit():
                survey.refuse(f"{table.where(row)}: {name[:40]!r} is not a participant's number. Correct the row.")
            elif survey.wants(name):
                with survey.attempt(name):
                    listing = _listing(split, table, row, survey.corpus)
                    listings[name] = _merged(listings.pop(name), listing) if name in listings else listing
    return listings


def _listing(split: str, table: Table, row: Row, corpus: CorpusSettings) -> _Listing:
    where = table.where(row)
    cells = {column: text for column, cell in row.cells.items() if (text := whole_number(cell)) != _WITHHELD}
    row = Row(row.line, cells)
    return _Listing(
        split,
        where,
        parse_label(row.get("label"), CorpusSettings(), where),
        checked_score(table.number(row, "score"), corpus, where),
        parse_gender(_GENDER_CODES.get(row.get("gender"), row.get("gender")), where),
    )


def _merged(first: _Listing, second: _Listing) -> _Listing:
    """The test split is listed twice, with and without its labels."""
    if first.split != second.split:
        raise IvecError(
            f"it is in two splits, {first.split} ({first.where}) and {second.split} ({second.where}). "
            "Keep each participant in one."
        )
    for fact in ("label", "score", "gender"):
        values = {getattr(first, fact), getattr(second, fact)} - {None}
        if len(values) > 1:
            raise IvecError(f"{first.where} and {second.where} disagree on its {fact}. Remove the wrong one.")
        setattr(first, fact, values.pop() if values else None)
    return first


def _follow_scores(listings: dict[str, _Listing], survey: Survey) -> None:
    corpus, contradicted = survey.corpus, []
    for name, listing in listings.items():
        implied = label_of(listing.score, corpus)
        if implied is not None and listing.label not in (None, implied):
            contradicted.append(name)
        if listing.label is None or (implied is not None and not corpus.keep_labels):
            listing.label = implied
    if contradicted:
        done = "Kept as distributed" if corpus.keep_labels else "Corrected"
        survey.notes.append(
            f"{done} {len(contradicted)} label(s) that contradict the score at a cut-off of {corpus.cutoff:g} "
            f"(see corpus.keep_labels): {listed(contradicted, 30)}."
        )


def _entries(root: Path, layout: Layout, listings: dict[str, _Listing], survey: Survey) -> list[tuple[str, Entry]]:
    def find(name: str) -> SessionFiles | IvecError:
        try:
            return layout.files_of(name)
        except IvecError as error:
            return error

    entries, side_files, kinds = [], layout.side_files, Counter[str]()
    for (name, listing), found in zip(listings.items(), thread_map(find, listings), strict=True):
        with survey.attempt(name):
            if isinstance(found, IvecError):
                raise found
            kinds.update(found.files.keys())
            side_files += found.side_files
            require_files(found, name, root, needed=NEEDED)
            if found.damage:
                survey.notes.append(found.damage)
            entry = Entry(
                name=name,
                speaker=name,
                audio=AudioSource(*found.files["audio"]),
                transcript=found.files["transcript"],
                official=survey.official,
                label=listing.label,
                score=listing.score,
                gender=listing.gender,
            )
            entries.append((listing.split, entry))
    survey.files = dict(kinds)
    if side_files:
        survey.notes.append(f"Ignored {side_files} macOS side file(s), whose names begin with '._'.")
    return entries


def require_files(found: SessionFiles, name: str, place: Path, needed: Iterable[str]) -> None:
    names = {"audio": f"{name}_AUDIO.wav", "transcript": f"{name}_TRANSCRIPT.csv"}
    if missing := " and ".join(names[kind] for kind in needed if kind not in found.files):
        if found.damage:
            raise IvecError(f"{found.damage} Download it again, or put {missing} from a whole copy beside it.")
        raise IvecError(f"{place} has no {missing}, unpacked or in an archive. Download the session's archive.")
