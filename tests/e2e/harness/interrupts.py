"""How often an idle CPU of a lab guest is interrupted."""


def interrupts_a_second(guest, cpu, seconds=10):
    """Read from CPU 0, once the command's own start is a second past."""
    sample = "cat /proc/uptime /proc/interrupts"
    script = f"sleep 1; {sample}; sleep {seconds}; echo ===; {sample}"
    texts = guest.run(f"taskset 1 sh -c '{script}'").split("===")
    counts = []
    for text in texts:
        uptime, _, *lines = text.strip().splitlines()
        rows = [line.split() for line in lines]
        counts.append((float(uptime.split()[0]), sum(int(r[cpu + 1]) for r in rows if len(r) > 4)))
    return (counts[1][1] - counts[0][1]) / (counts[1][0] - counts[0][0])


def further_interrupts(guest):
    """A second, that the exporter adds at default flags on the second of two CPUs with no work."""
    # The kernel's own threads would add ten a second, and vary by more than the exporter adds.
    guest.attempt("for task in /proc/[0-9]*; do taskset -p 1 ${task#/proc/}; done; "
                  "for mask in /sys/devices/virtual/workqueue/cpumask /proc/irq/*/smp_affinity; "
                  "do echo 1 >$mask; done")
    guest.model("load 0 0 0", "load 1 0 0")
    guest.start(prefix="taskset 1")
    guest.next_metrics(4)  # The kernel is still settling after its boot.
    ours = interrupts_a_second(guest, 1, seconds=20)
    guest.stop()
    return ours - interrupts_a_second(guest, 1, seconds=20)


def interrupts_beside_perf(guest):
    """A second: under the exporter without latency sampling, and while perf multiplexes."""
    guest.model("load 2 0 0", "load 3 0 0")
    guest.start("--no-collector.latency", prefix="taskset 1")
    ours = interrupts_a_second(guest, 3)
    guest.stop()
    events = ",".join(["r1d1", "r8d1", "r2d1", "r10d1", "r4d1", "r20d1", "rc4", "rc5"])
    perf = guest.spawn(f"exec taskset 1 perf stat -a -e {events}")
    guest.run(f"until [ $(ls /proc/{perf}/fd | wc -l) -gt 32 ]; do sleep .2; done")
    theirs = interrupts_a_second(guest, 3)
    guest.end(perf)
    guest.model("load 2 75 25", "load 3 25 75")
    return ours, theirs
