"""What `verify` must check on each simulated machine."""

# What the manual promises to check, written out so that a check can't vanish unnoticed.
EVERYWHERE = """cycles instructions branches branch_misses memory_accesses.load
    memory_accesses.store cache_hits.l1d cache_misses.l1d cache_hits.l2 cache_misses.l2
    cache_misses.l3 topdown_slots.retiring topdown_slots.bad_speculation
    topdown_slots.frontend_bound topdown_slots.backend_bound """
X86 = """reference_cycles cache_hits.l3 split_accesses.load l3_miss_loads.local_dram
    l3_miss_loads.remote_dram load_latency_cycles false_sharing memory_bytes.read memory_bytes.write
    topdown_level2_slots.light_operations topdown_level2_slots.branch_mispredicts
    topdown_level2_slots.core_bound topdown_level2_slots.memory_bound miss_wait_cycles.l1d
    memory_read_seconds.local_dram memory_read_seconds.remote_dram link_bytes memory_peak_bytes """
INTEL = "locked_loads split_accesses.store l3_snoops.hitm tlb_misses.load"
CHECKED = {
    "sapphire-rapids":
        {*(EVERYWHERE + X86 + INTEL).split(), "miss_wait_cycles.l2", "miss_wait_cycles.l3"},
    "haswell-ep": {*(EVERYWHERE + X86 + INTEL).split()},
    "zen5": {*(EVERYWHERE + X86).split(), "locked_loads", "tlb_misses.data", "l3_requests.miss"},
    "neoverse-v2": {*EVERYWHERE.split(), "tlb_misses.data", "memory_bytes.any"},
}
