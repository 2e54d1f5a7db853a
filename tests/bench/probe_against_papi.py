"""What a region and its opening cost beside PAPI's, in a guest's time of 4 ns an instruction."""

from harness import BUILD
from harness.guest import ChipGuest, Guest
from measure import report


def cost_of_a_region():
    for rig, kind in ("lab", Guest), ("chip", ChipGuest):
        with kind("haswell-ep", files=[BUILD / "tests/region_cost"]) as guest:
            guest.undescribed = list  # PAPI tries events of its own.
            # PAPI asks for that, even as root.
            guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
            guest.run("cp region_cost /tmp; /tmp/region_cost ours; /tmp/region_cost papi")
            ours, papi = (map(float, guest.run(f"/tmp/region_cost {which}").split())
                          for which in ("ours", "papi"))
            report(f"Opening four events, {rig}, against PAPI", "ms", next(ours), next(papi), 1)
            report(f"A region of them, {rig}, against PAPI", "us", next(ours), next(papi), 1 / 2)
