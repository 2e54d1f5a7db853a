# Solved so that Intel's formulas give back the workload's stall causes.
# A fifth of the stalls between L1 and L2 are for want of a fill buffer, which counts as DRAM's.
let fill_buffers_full l2_load_hit * (1 + lfb_hit / l1d_load_miss) / 4
let l3_miss_stalls (stall_dram - stall_l2 / 4) * cycles
let l2_miss_stalls l3_miss_stalls + stall_l3 * cycles
let resteer_cycles 0.4 * stall_branch_resteer * cycles
let unknown_branches 0.6 * stall_branch_resteer * cycles / 10
event 0xc000ca3 0xf l1d_miss_stalls  # CYCLE_ACTIVITY.STALLS_L1D_MISS
event 0x50005a3 0xf l2_miss_stalls  # CYCLE_ACTIVITY.STALLS_L2_MISS
event 0x60006a3 0xf l3_miss_stalls  # CYCLE_ACTIVITY.STALLS_L3_MISS
event 0x483 0xf itlb_stalls  # ICACHE_TAG.STALLS
event 0x800d 0xff resteer_cycles  # INT_MISC.CLEAR_RESTEER_CYCLES
event 0x1e6 0xf unknown_branches  # BACLEARS.ANY
event 0x1000914 0xff divider_cycles  # ARITH.DIVIDER_ACTIVE
event 0x203 0xf store_forward_blocks  # LD_BLOCKS.STORE_FORWARD
event 0x1000860 0xf data_read_cycles  # OFFCORE_REQUESTS_OUTSTANDING.CYCLES_WITH_DATA_RD
event 0x4000860 0xf many_data_reads_cycles  # OFFCORE_REQUESTS_OUTSTANDING.ALL_DATA_RD:c4
event 0x1040248 0xf fill_buffers_full  # L1D_PEND_MISS.FB_FULL_PERIODS
event 0x480 0xf icache_stalls  # ICACHE_DATA.STALLS
