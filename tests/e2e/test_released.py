"""Everything that a release offered is still there. See tests/released/README.md."""

import json
import re

import pytest
from harness.exporter import run
from harness.released import IN_A_GUEST, ON_THIS_MACHINE, RELEASES, SOFTWARE

# Release 1.0.0 gave these for a hybrid host from its P-cores alone, above their parents' shares.
P_CORES_ONLY = re.compile(
    r"(pmu_host_|pmu_node_|(host|nodes\[\])\.derived\.)topdown_level2_ratio"
    r".*(heavy_operations|light_operations|memory_bound)"
)

each_release = pytest.mark.parametrize(
    "release", sorted(RELEASES.glob("*.*.*")), ids=lambda folder: folder.name
)


@each_release
@pytest.mark.parametrize(
    "part", [*ON_THIS_MACHINE, *(pytest.param(name, marks=pytest.mark.slow) for name in IN_A_GUEST)]
)
def test_nothing_was_removed_or_changed(release, part, tmp_path):
    lines = (release / f"{part}.txt").read_text().splitlines()
    recorded = {line for line in lines if not (part == "alder-lake" and P_CORES_ONLY.search(line))}
    assert recorded

    def is_complete(lines, but=None):
        return all(but and line.startswith(but) for line in recorded - lines)

    missing = recorded - {**ON_THIS_MACHINE, **IN_A_GUEST}[part](release, tmp_path, is_complete)
    assert not missing, f"{release.name} offered:\n" + "\n".join(sorted(missing)[:60])


@each_release
def test_a_catalog_can_still_refer_to_each_built_in_model_event_and_term(release, tmp_path):
    counters = json.loads((release / "catalog.json").read_text())["counters"]
    files = []
    for model, names in json.loads((release / "names.json").read_text()).items():
        terms = names["terms"].split()
        assert len(terms) <= len(counters)
        # Only a term that a counter uses is sure to be looked up.
        formulas = {counter: f"cycles + {term}" for counter, term in zip(counters, terms)}
        files.append(tmp_path / f"{model}.json")
        files[-1].write_text(json.dumps({
            "format_version": 1, "name": f"heir-of-{model}", "extends": model,
            "counters": formulas, "together": {"all": names["events"].split()},
        }))
    done = run("check", *SOFTWARE.split(), *(f"--catalog={file}" for file in files))
    assert files and done.returncode == 0, done.stderr
