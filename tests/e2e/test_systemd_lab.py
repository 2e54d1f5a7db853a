"""The installed units, unchanged, under systemd on Debian's kernel with model counters."""

import os
import re
import shlex
import shutil

import pytest

from harness import BUILD, ROOT
from harness.guest import Guest
from harness.hotspots import build, hottest
from harness.system import FOR_HOTSPOTS, held_capabilities, output

pytestmark = pytest.mark.slow

SERVICE = "pmu_exporter.service"
SOCKET = "pmu_exporter.socket"
UNITS = "/etc/systemd/system"
QUIET = "--no-collector.latency"  # Its samples slow the guest.


class Host(Guest):
    def configure(self, *flags, paranoid=3, listen=True):
        flags = ["--interval=1s", *[f"--web.listen-address=:{self.port}"] * listen, *flags]
        self.write("/etc/default/pmu_exporter", f'ARGS="{" ".join(flags)}"')
        self.run(f"echo {paranoid} >/proc/sys/kernel/perf_event_paranoid")

    def serve(self, *flags, paranoid=3, drop_in=""):
        """systemd reads the drop-in, since it forgets a unit that is stopped and not enabled."""
        self.configure(*flags, paranoid=paranoid)
        if drop_in:
            self.write(f"{UNITS}/{SERVICE}.d/test.conf", f"[Service]\n{drop_in}")
        self.run(f"systemctl start {SERVICE} || {{ journalctl -n 20; false; }}")

    def main_pid(self):
        return self.run(f"cat /sys/fs/cgroup/system.slice/{SERVICE}/cgroup.procs").split()[0]

    def write(self, path, text):
        self.run(f"mkdir -p {os.path.dirname(path)}; echo {shlex.quote(text)} >{path}")

    def show(self, name):
        return self.run(f"systemctl show --value -p {name} {SERVICE}")

    def journal(self):
        return self.run(f"journalctl --sync; journalctl -o cat -u {SERVICE}")

    def signal(self, name):
        """With the manual's command."""
        manual = (ROOT / "docs/install.md").read_text()
        (command,) = re.findall(r"^sudo (systemctl kill .*USR1 \S+)", manual, re.M)
        self.run(command.replace("USR1", name))

    def assert_counts(self, cpu=0):
        """Cycles and a vendor's event, which takes libpfm4, both grow."""
        for family in ("pmu_cycles_total", "pmu_cache_hits_total"):
            start = self.metrics_when(lambda new: new.total(family, cpu=cpu), family)
            least = start.total(family, cpu=cpu)
            self.metrics_when(lambda new: (new.total(family, cpu=cpu) or 0) > least, family)


@pytest.fixture(scope="module")
def guest():
    with Host("ice-lake", "--systemd", "--topology=sockets=1,cores=2,threads=1") as host:
        staging = os.environ | {"DESTDIR": str(host.folder / "root")}
        output("cmake", "--install", BUILD, "--prefix=/usr/local", "--component=exporter",
               "--strip", env=staging)
        folders = f"{UNITS}/{SERVICE}.d {UNITS}/{SOCKET}.d"
        host.run(f"cp -r root/usr/local /usr; mkdir {folders}; systemctl daemon-reload")
        yield host


@pytest.fixture
def host(guest):
    yield guest
    guest.run(f"systemctl stop {SOCKET} {SERVICE}; rm -f {UNITS}/pmu_exporter.*.d/*")


def test_on_stock_debian_it_starts_counts_and_reloads(host):
    headers = "http_server_config: {{headers: {{X-Frame-Options: {}}}}}"
    host.write("/etc/pmu_exporter/web.yml", headers.format("deny"))
    host.serve("--web.config.file=/etc/pmu_exporter/web.yml")
    assert host.get("/metrics").status == 200, "started means ready"
    host.assert_counts()
    host.metrics_when(lambda new: new.total("pmu_load_latency_cycles_count"), "samples")
    assert host.metrics().total("process_resident_memory_bytes")
    statuses = host.statuses(host.main_pid())
    assert held_capabilities(statuses) == {"sys_admin"}
    assert "Seccomp:\t2" in statuses and "Uid:\t0" not in statuses

    host.write("/etc/pmu_exporter/web.yml", headers.format("sameorigin"))
    host.run(f"systemctl reload {SERVICE}")
    host.wait_for(lambda: host.get("/").headers["X-Frame-Options"] == "sameorigin", "the header")
    host.wait_for(lambda: host.show("ActiveState") == "active", "the end of the reload")
    host.run(f"systemctl stop {SERVICE}")
    journal = host.journal()
    assert "Deactivated successfully" in journal and "not permitted" not in journal


def test_the_unit_can_count_by_cgroup_with_no_more_capabilities(host):
    host.serve(QUIET, "--collector.cgroups", paranoid=2)
    assert held_capabilities(host.statuses(host.main_pid())) == {"perfmon"}
    own = f"/system.slice/{SERVICE}"
    metrics = host.metrics_when(
        lambda new: new.total("pmu_cgroup_context_switches_total", id=own), "its own switches")
    assert metrics.select("pmu_cgroup_info", id=own, unit=SERVICE)
    assert metrics.total("pmu_cgroup_cpu_seconds_total", id=own)
    assert metrics.problem("cgroups") is None


def test_at_level_2_the_weaker_capability_opens_counters_again(host):
    host.write("/etc/private/web.yml", "basic_auth_users: {}")
    host.run("chgrp -R daemon /etc/private; chmod -R o= /etc/private")
    host.serve(QUIET, "--web.config.file=/etc/private/web.yml", paranoid=2,
               drop_in="SupplementaryGroups=daemon")
    assert held_capabilities(host.statuses(host.main_pid())) == {"perfmon"}
    host.run("echo 0 >/sys/devices/system/cpu/cpu1/online")
    host.next_metrics(2)
    host.run("echo 1 >/sys/devices/system/cpu/cpu1/online")
    host.next_metrics(2)
    host.assert_counts(cpu=1)
    host.signal("USR1")
    host.metrics_when(lambda new: new.problem("core") == "paused", "the pause")
    host.signal("USR2")
    host.metrics_when(lambda new: not new.problem("core"), "the counters")
    host.assert_counts()


@pytest.mark.variant
def test_at_level_0_it_keeps_nothing_and_the_watchdog_ends_only_a_hang(host):
    host.serve(QUIET, "--interval=1h", "--slice=0", paranoid=0,
               drop_in="WatchdogSec=10s\nRestartSec=0\nLimitCORE=0")
    pid, start = host.main_pid(), int(host.show("ActiveEnterTimestampMonotonic"))
    assert held_capabilities(host.statuses(host.main_pid())) == set()
    assert host.metrics().total("pmu_cycles_total")
    host.sleep(20)
    assert int(host.show("WatchdogTimestampMonotonic")) > start + 11e6
    assert host.main_pid() == pid
    host.signal("STOP")
    host.wait_for(lambda: host.attempt(f"test -d /proc/{pid}")[0], "the watchdog", pause=1)
    host.wait_for(host.is_ready, "a restart")
    assert "Watchdog timeout" in host.journal()


def test_a_bad_flag_is_reported_and_not_retried(host):
    host.configure("--intervall=1s")
    assert host.attempt(f"systemctl start {SERVICE}")[0] != 0
    assert host.show("SubState") == "failed"
    assert "did you mean --interval?" in host.journal()
    host.run("systemctl reset-failed")


@pytest.mark.parametrize("upgrade, remove", [
    ("package/postinst configure 0.9", "package/prerm remove"),
    pytest.param("package/rpm/post 2; package/rpm/preun 1; package/rpm/postun 1",
                 "package/rpm/preun 0", marks=pytest.mark.variant),
], ids=["deb", "rpm"])
def test_the_socket_starts_it_and_removing_the_package_stops_both(host, upgrade, remove):
    host.write(f"{UNITS}/{SOCKET}.d/port.conf", f"[Socket]\nListenStream={host.port}")
    host.configure(QUIET, listen=False)
    host.run(f"systemctl enable --now {SOCKET}")
    assert host.show("ActiveState") == "inactive"
    host.wait_for(host.is_ready, "the activated service")
    host.assert_counts()
    assert "listening on http://[::]:10586" in host.journal()

    shutil.copytree(ROOT / "scripts/package", host.folder / "package", dirs_exist_ok=True)
    pid = host.main_pid()
    host.run(upgrade)
    assert host.main_pid() != pid
    host.run(remove)
    assert host.attempt(f"systemctl is-active {SOCKET} {SERVICE}")[1].split() == ["inactive"] * 2
    assert host.attempt(f"systemctl is-enabled {SOCKET}")[1] == "disabled"


def test_a_tracepoint_and_a_low_port_with_the_documented_capabilities(host):
    more = "CAP_DAC_READ_SEARCH CAP_NET_BIND_SERVICE"
    host.serve("--collector.disable-defaults", "--event=switches=sched:sched_switch",
               "--web.listen-address=:80",
               drop_in=f"AmbientCapabilities={more}\nCapabilityBoundingSet={more}")
    host.metrics_when(lambda new: new.total("pmu_custom_events_total"), "the tracepoint")
    assert held_capabilities(host.statuses(host.main_pid())) == {
        "sys_admin", "dac_read_search", "net_bind_service"}


@pytest.mark.variant
def test_the_drop_in_names_functions_of_a_private_program_and_the_kernel(host):
    build("phases.c", host.folder / "phases")
    host.run("mkdir /home/user; mount -t tmpfs -o mode=700 tmpfs /home/user")
    host.run("install -m 700 phases /home/user; chown -R 999 /home/user")
    pid = host.spawn("exec setpriv --reuid=999 /home/user/phases 10000")
    host.wait_for(lambda: host.run(f"cat /proc/{pid}/comm") == "phases", "the workload")
    host.run("rm /home/user/phases")
    host.run(f"ln -s /usr/local/share/pmu_exporter/hotspots.conf {UNITS}/{SERVICE}.d/")
    host.serve("--collector.disable-defaults", paranoid=2)
    assert held_capabilities(host.statuses(host.main_pid())) == {"perfmon"} | FOR_HOTSPOTS
    top = hottest(host, process=pid, by="line")
    assert top["function"] in ("half", "spin") and top["file"].endswith("phases.c")
    helper = host.run("pgrep pmu_symbolize")
    host.signal("USR2")  # It would end the helper.
    host.next_metrics()
    assert host.run("pgrep pmu_symbolize") == helper
    host.run(f"grep -q '^State:.[^Z]' /proc/{helper}/status")
    host.end(pid)
    host.wait_for(lambda: host.attempt("umount /home/user")[0] == 0, "umount")
    assert hottest(host, process=pid)["function"] == "half"  # From the copy.

    reader = host.spawn("exec dd if=/dev/urandom of=/dev/null bs=1M")
    top = hottest(host, process=reader)
    host.end(reader)
    assert top["module"] == "[kernel]" != top["function"]

    host.run(f"systemctl restart {SERVICE}")
    assert hottest(host, process=pid)["function"] == "half"  # From the store.
    assert host.run("stat -L -c %a /var/lib/pmu_exporter") == "700"
