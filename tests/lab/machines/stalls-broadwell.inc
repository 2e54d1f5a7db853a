# Solved so that Intel's formulas give back the workload's stall causes.
let itlb_stlb_hits (itlb_stalls - itlb_walk_cycles - 7 * itlb_walks) / 14
let unknown_branches stall_branch_resteer * cycles / 12 - branch_misses - machine_clears
event 0xc000ca3 0x4 l1d_miss_stalls  # CYCLE_ACTIVITY.STALLS_L1D_MISS
event 0x50005a3 0xff l2_miss_stalls  # CYCLE_ACTIVITY.STALLS_L2_MISS
event 0x480 0xff icache_stalls  # ICACHE.IFDATA_STALL
event 0x6085 0xff itlb_stlb_hits  # ITLB_MISSES.STLB_HIT
event 0x1001085 0xff itlb_walk_cycles  # ITLB_MISSES.WALK_DURATION:c1
event 0x1fe6 0xff unknown_branches  # BACLEARS.ANY
event 0x114 0xff divider_cycles  # ARITH.FPU_DIV_ACTIVE
event 0x1001008 0xff dtlb_load_walk_cycles  # DTLB_LOAD_MISSES.WALK_DURATION:c1
event 0x203 0xff store_forward_blocks  # LD_BLOCKS.STORE_FORWARD
event 0x1000860 0xff data_read_cycles  # OFFCORE_REQUESTS_OUTSTANDING.CYCLES_WITH_DATA_RD
event 0x4000860 0xff many_data_reads_cycles  # OFFCORE_REQUESTS_OUTSTANDING.ALL_DATA_RD:c4
