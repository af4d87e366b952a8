"""`ivec.check`, which says what a corpus holds and what is wrong with it."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from ivec import notebook
from ivec.api.options import changed_settings
from ivec.api.reporting import reporting
from ivec.api.study_table import table_in
from ivec.config.parsing import build_settings
from ivec.config.schema import Settings
from ivec.config.target_defaults import with_target_defaults
from ivec.errors import IvecError
from ivec.screening.check import Findings, check_corpus


@dataclass(frozen=True)
class _ShownFindings(Findings):
    def __str__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return notebook.preformatted(self.as_text())


def check(corpus: Any, *, root: str | os.PathLike[str] | None = None, quiet: bool = False, **options: Any) -> Findings:
    """Say what a corpus holds, and everything that is wrong with it, as `ivec check` does.

    Parameters
    ----------
    corpus : path or DataFrame
        The study, in any form that `ivec.train` takes.
    root : path, optional
        The folder at which a DataFrame's relative paths start. By default it is the working folder.
    quiet : bool
        Show no progress bars.
    **options
        `target`, `exclude`, `allow_pipes`, `config`, `set` and single settings, as for `ivec.train`.

    Returns
    -------
    Findings
        Its `problems` would stop a run, its `warnings` may mislead one, and its `notes` tell of repairs. Each is a list
        of sentences. `splits` counts the sessions, speakers and classes. `print` shows all of it.

    Examples
    --------
    >>> print(ivec.check("sessions.csv", target="diagnosis"))
    """
    with reporting(quiet):
        if corpus is None:
            raise IvecError("Give the corpus to check.")
        table = table_in(corpus, root)
        with table.written_briefly() if table else nullcontext(corpus) as source:
            settings = build_settings(with_target_defaults(changed_settings(options | {"corpus": source})), Settings)
            findings = check_corpus(settings.corpus, settings.audio, task=settings.task)
        if table:
            problems = [table.reworded(problem, source) for problem in findings.problems]
            findings = replace(findings, path=table.reworded(findings.path, source), problems=problems)
        return _ShownFindings(**vars(findings))
