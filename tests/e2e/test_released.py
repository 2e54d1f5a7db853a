"""Everything that a release offered is still there. See tests/released/README.md."""

import json
import re

import pytest
from harness import wait_for
from harness.browser import Browser
from harness.exporter import Exporter, run
from harness.released import BEFORE_STORE, IN_A_GUEST, ON_THIS_MACHINE, RELEASES, SOFTWARE

# What a later release took away on purpose, by part. CHANGELOG.md has the upgrade steps.
BREAKS = [
    # They clashed with node_exporter's own.
    ("commands", r"^once --format=prometheus: process_"),
    (".*", r"pmu_exporter_build_info\{version\}"),
    ("commands", r"--version: pmu_exporter N\.N\.N$"),
    ("zen4", r"load_latency_cycles.*(l3|remote)_hitm"),
    # A hybrid host had these from its P-cores alone, above their parents' shares.
    ("alder-lake", r"(pmu_host_|pmu_node_|(host|nodes\[\])\.derived\.)topdown_level2_ratio"
                   r".*(heavy_operations|light_operations|memory_bound)"),
]

each_release = pytest.mark.parametrize(
    "release", sorted(RELEASES.glob("*.*.*")), ids=lambda folder: folder.name
)


def recorded_lines(file):
    broken = "|".join(lines for part, lines in BREAKS if re.fullmatch(part, file.stem))
    text = re.sub(r"pmu_cgroup_info\{(\w+,)?id", r"\g<0>,name", file.read_text())  # A new label.
    return {line for line in text.splitlines() if not re.search(broken, line)}


def marks_of(file):
    """Alder Lake's guest takes the longest."""
    is_variant = file.stem == "alder-lake"
    return [pytest.mark.slow] * (file.stem in IN_A_GUEST) + [pytest.mark.variant] * is_variant


@pytest.mark.parametrize("file", [
    pytest.param(file, id=f"{file.stem}-{file.parent.name}",
                 marks=marks_of(file))
    for file in sorted(RELEASES.glob("*.*.*/*.txt"))
])
def test_nothing_was_removed_or_changed(file, tmp_path):
    recorded = recorded_lines(file)
    assert recorded

    def is_complete(lines, but=None):
        return all(but and line.startswith(but) for line in recorded - lines)

    observe = {**ON_THIS_MACHINE, **IN_A_GUEST}[file.stem]
    missing = recorded - observe(file.parent, tmp_path, is_complete)
    assert not missing, f"{file.parent.name} offered:\n" + "\n".join(sorted(missing)[:60])


@pytest.mark.slow
@pytest.mark.parametrize("file", RELEASES.glob("*/before.json"), ids=lambda file: file.parent.name)
def test_the_page_opens_a_profile_that_a_browser_kept(file):
    kept = json.loads(file.read_text())
    with Exporter(*SOFTWARE.split(), "--collector.hotspots") as exporter, Browser() as browser:
        browser.open(exporter.port, "/-/healthy")
        browser.evaluate(BEFORE_STORE % "put(arguments[0], '/')", kept)
        browser.open(exporter.port, "/#view=flame&compare=before")
        shown = wait_for(lambda: browser.texts("#graph-before .box"), "the kept profile")
    assert kept["report"]["hotspots"][0]["function"] in shown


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
