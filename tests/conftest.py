import pytest


@pytest.fixture(autouse=True)
def blank_report_plots(request, monkeypatch):
    """Drawing is nearly half of a small run. The tests in report/, and those that start processes, draw for real."""
    if request.path.parent.name in ("recipe", "systems", "diarization"):
        monkeypatch.setattr("ivec.report.plots.render_all", lambda *_: {"png": b"", "svg": b"<svg/>"})
