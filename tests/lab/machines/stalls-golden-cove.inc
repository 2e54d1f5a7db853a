# Solved so that Intel's formulas give back the workload's stall causes.
let resteer_cycles 0.4 * stall_branch_resteer * cycles
let unknown_branch_cycles 0.6 * stall_branch_resteer * cycles
event 0x50021a6 0xff stalls_mem_any  # EXE_ACTIVITY.BOUND_ON_LOADS
event 0x20040a6 0xff stalls_store  # EXE_ACTIVITY.BOUND_ON_STORES
event 0x3000347 0xf l1d_miss_stalls  # MEMORY_ACTIVITY.STALLS_L1D_MISS
event 0x5000547 0xf l2_miss_stalls  # MEMORY_ACTIVITY.STALLS_L2_MISS
event 0x9000947 0xf l3_miss_stalls  # MEMORY_ACTIVITY.STALLS_L3_MISS
event 0x480 0xf icache_stalls  # ICACHE_DATA.STALLS
event 0x483 0xf itlb_stalls  # ICACHE_TAG.STALLS
event 0x80ad 0xff resteer_cycles  # INT_MISC.CLEAR_RESTEER_CYCLES
event 0x40ad 0xff unknown_branch_cycles  # INT_MISC.UNKNOWN_BRANCH_CYCLES
event 0x10009b0 0xff divider_cycles  # ARITH.DIV_ACTIVE
event 0x8203 0xf store_forward_blocks  # LD_BLOCKS.STORE_FORWARD, and mem-loads-aux
event 0x1000820 0xf data_read_cycles  # OFFCORE_REQUESTS_OUTSTANDING.CYCLES_WITH_DATA_RD
