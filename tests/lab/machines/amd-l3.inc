# One CCX a socket. Each line from DRAM is a miss, prefetches add half to the hits, and one miss in four is timed.
include beyond-cores.inc
let l3_lookup_misses dram_reads
let l3_lookups 1.5 * l3_load_hit + l3_lookup_misses
let near_requests local_dram / 4
let far_requests remote_dram / 4
let near_latency local_dram_ns * near_requests / 10
let far_latency remote_dram_ns * far_requests / 10
pmu amd_l3 uncore 0x3f 0xffffffffffffffff one-per-socket
include uncore.inc
file format/enallslices config:46
file format/enallcores config:47
file format/sliceid config:48-50
file format/threadmask config:56-57
event 0xff04 0x3f l3_lookups  # l3_lookup_state.all_coherent_accesses_to_l3
event 0x104 0x3f l3_lookup_misses  # l3_lookup_state.l3_miss
event 0x303c000000001ac 0x3f near_latency  # l3_xi_sampled_latency.dram_near, from Zen 4
event 0x303c000000002ac 0x3f far_latency  # l3_xi_sampled_latency.dram_far
event 0x303c000000001ad 0x3f near_requests  # l3_xi_sampled_latency_requests.dram_near
event 0x303c000000002ad 0x3f far_requests  # l3_xi_sampled_latency_requests.dram_far
register
