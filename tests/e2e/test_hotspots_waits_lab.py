"""event=off_cpu in a guest, where sysctls may change and CPUs go offline."""

import json

import pytest
from harness.guest import Guest
from harness.hotspots import build
from harness.waits import KINDS, OFF_CPU, SITES, ask, weights


@pytest.mark.slow
@pytest.mark.variant
def test_known_waits_with_hidden_kernel_symbols_and_hotplug(tmp_path):
    program = build("waits.c", tmp_path / "waits", "-static", "-fomit-frame-pointer")
    with Guest("no-pmu", files=[program]) as guest:
        guest.run("echo 2 >/proc/sys/kernel/kptr_restrict")
        guest.start(*OFF_CPU)
        pid = guest.spawn("exec taskset -c 1 ./waits stuck")
        guest.wait_for(lambda: ("be_stuck", "lock") in weights(ask(guest, pid)), "a wait", pause=1)
        guest.run("for state in 0 1; do echo $state >/sys/devices/system/cpu/cpu1/online; done")
        guest.next_metrics(2)

        own = json.loads(guest.run("./waits known 2 1 0"))
        guest.sleep(2)
        answer = ask(guest, "waits")
        for functions in SITES:
            found = sum(weights(answer)[name, KINDS[name]] for name in functions)
            assert found == pytest.approx(sum(own[name][1] for name in functions), rel=0.1)
        assert "kptr_restrict" in " ".join(answer["notes"])
        assert ask(guest, pid, seconds=1)["weight"], "the long wait goes on"
