# The E-cores' inputs for stall causes. Their codes and counters vary, and are in the machine files.
let l1_stalls stall_l1 * cycles
let l2_stalls stall_l2 * cycles
let l3_stalls stall_l3 * cycles
let dram_stalls stall_dram * cycles
let store_buffer_blocks stall_store * cycles
let memory_scheduler_blocks 1.25 * store_buffer_blocks
let memory_scheduler_slots 1.25 * stall_store * slots
let icache_slots stall_icache * slots
let itlb_slots stall_itlb * slots
let branch_detect_slots 0.6 * stall_branch_resteer * slots
let branch_resteer_slots 0.4 * stall_branch_resteer * slots
let page_walk_stalls stall_page_walk * cycles
let store_address_stalls stall_store_forwarding * cycles
