import pytest
from corpus.builders import write

from ivec.models import sizes

UNLIMITED_V1 = "9223372036854771712"


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": "4096"}),
        ("0::/slurm/job/step", {"slurm/job/memory.max": "4096", "slurm/job/step/memory.max": "max"}),
        (
            "4:cpu,cpuacct:/other\n3:memory:/slurm/job",
            {"memory/memory.limit_in_bytes": UNLIMITED_V1, "memory/slurm/job/memory.limit_in_bytes": "4096"},
        ),
    ],
    ids=["container", "nested groups", "cgroup v1"],
)
def test_the_lowest_limit_of_any_enclosing_group_counts(tmp_path, monkeypatch, groups, limits):
    write(tmp_path, {"cgroup": groups, **limits})
    monkeypatch.setattr(sizes, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(sizes, "_CGROUP_ROOT", tmp_path)
    assert sizes.memory_bytes() == 4096
