# Solved so that Intel's formulas give back the workload's stall causes.
# A fifth of the stalls between L1 and L2 are for want of a fill buffer, which counts as DRAM's.
let fill_buffers_full l2_load_hit * (1 + lfb_hit / l1d_load_miss) / 4
let l3_miss_stalls (stall_dram - stall_l2 / 4) * cycles
let l2_miss_stalls l3_miss_stalls + stall_l3 * cycles
let resteer_cycles 0.4 * stall_branch_resteer * cycles
let unknown_branches 0.6 * stall_branch_resteer * cycles / 9
let icache_stall_periods icache_stalls / 10
let icache_stalls icache_stalls - 2 * icache_stall_periods
event 0xc000ca3 0xff l1d_miss_stalls  # CYCLE_ACTIVITY.STALLS_L1D_MISS
event 0x50005a3 0xff l2_miss_stalls  # CYCLE_ACTIVITY.STALLS_L2_MISS
event 0x60006a3 0xff l3_miss_stalls  # CYCLE_ACTIVITY.STALLS_L3_MISS
event 0x483 0xff itlb_stalls  # ICACHE_TAG.STALLS
event 0x800d 0xff resteer_cycles  # INT_MISC.CLEAR_RESTEER_CYCLES
event 0x1e6 0xff unknown_branches  # BACLEARS.ANY
event 0x1000114 0xff divider_cycles  # ARITH.DIVIDER_ACTIVE
event 0x203 0xff store_forward_blocks  # LD_BLOCKS.STORE_FORWARD
event 0x1000860 0xff data_read_cycles  # OFFCORE_REQUESTS_OUTSTANDING.CYCLES_WITH_DATA_RD
event 0x4000860 0xff many_data_reads_cycles  # OFFCORE_REQUESTS_OUTSTANDING.ALL_DATA_RD:c4
event 0x1000248 0xff fill_buffers_full  # L1D_PEND_MISS.FB_FULL:c1
event 0x480 0xff icache_stalls  # ICACHE_16B.IFDATA_STALL
event 0x1040480 0xff icache_stall_periods  # ICACHE_16B.IFDATA_STALL:c1:e1
