"""How often an idle CPU of a lab guest is interrupted."""


def interrupts_a_second(guest, cpu):
    """Over 10 s, with everything else kept on CPU 0."""
    sample = "cat /proc/uptime /proc/interrupts"
    texts = guest.run(f"taskset 1 sh -c '{sample}; sleep 10; echo ===; {sample}'").split("===")
    counts = []
    for text in texts:
        uptime, _, *lines = text.strip().splitlines()
        rows = [line.split() for line in lines]
        counts.append((float(uptime.split()[0]), sum(int(r[cpu + 1]) for r in rows if len(r) > 4)))
    return (counts[1][1] - counts[0][1]) / (counts[1][0] - counts[0][0])


def further_interrupts(guest, cpu, also_idle=()):
    """A second, that the exporter adds at default flags on a CPU with no work."""
    guest.model(*(f"load {each} 0 0" for each in (cpu, *also_idle)))
    guest.start(prefix="taskset 1")
    guest.next_metrics(4)  # The kernel is still settling after its boot.
    ours = interrupts_a_second(guest, cpu)
    guest.stop()
    return ours - interrupts_a_second(guest, cpu)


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
