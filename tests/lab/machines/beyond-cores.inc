# What a socket's uncore sees of the workload. Memory that is waited for more is slower.
let local_dram_ns 50 + 30 * memory_bound
let remote_dram_ns 100 + 40 * memory_bound
let linked_lines remote_dram + remote_hitm + remote_fwd
let device_reads dram_reads / 10
let device_writes dram_writes / 5
