"""The files that go into a paper: the methods with their references, the participants, and the tables as LaTeX."""

from collections.abc import Iterator

from ivec.evaluation.labels import INTERVALS_NOTE, split_name
from ivec.report import tables
from ivec.report.context import SYNTHETIC, Context
from ivec.report.latex import floating_table
from ivec.report.methods import Results, methods_of
from ivec.report.study import participants_table
from ivec.report.table import Table, csv_text


def paper_files(results: Results, context: Context) -> dict[str, str]:
    """Return the text of each file, by its name."""
    if not (study := context.study):
        return {}
    methods = methods_of(study, results, context)
    participants = participants_table(study)
    warning = f" {SYNTHETIC}" if context.synthetic else ""
    floats = [floating_table(participants, f"Participants and sessions.{warning}", "participants")]
    for split, result in results.items():
        for label, title, table in _result_tables(result, context):
            if table.rows:
                note = f" {INTERVALS_NOTE}" if any(cell.endswith("]") for row in table.rows for cell in row[1:]) else ""
                floats.append(
                    floating_table(table, f"{title}, on {split_name(split)}.{note}{warning}", f"{split}-{label}")
                )
    return {
        "methods.txt": methods.text(),
        "methods.tex": methods.latex(),
        "references.bib": methods.bibtex(),
        "participants.csv": csv_text(participants.header, participants.rows),
        "tables.tex": "\n\n".join([r"% These tables need \usepackage{graphicx}.", *floats]) + "\n",
    }


def _result_tables(result: tables.SplitResult, context: Context) -> Iterator[tuple[str, str, Table]]:
    if tables.is_verification(result):
        yield "trials", "Speaker verification", tables.trial_table(result)
        return
    yield "metrics", "Results", tables.metric_table(result)
    yield "controls", "The system and the controls", tables.control_table(result)
    yield "classes", "Results by class", tables.class_table(result, context)
    yield "confusion", "Sessions by true class (rows) and predicted class (columns)", tables.confusion_table(result)
    yield "severity", "Severity and its classes", tables.severity_table(result)
    yield "subgroups", "Results by subgroup", tables.subgroup_table(result, context)
    yield "strata", "Results within strata", tables.strata_table(result)
    yield "visits", "Change and test-retest reliability", tables.visit_table(result)
    yield "change", "Change within a person, and its controls", tables.visit_control_table(result)
