# Four slices of L3 at 2 GHz, two links at 1.3 GHz and two PCIe stacks share the traffic.
include beyond-cores.inc
let slice_ticks 2000000
let slice_local_reads local_dram / 4
let slice_remote_reads remote_dram / 4
let slice_reads slice_local_reads + slice_remote_reads
let slice_local_occupancy 2 * local_dram_ns * slice_local_reads
let slice_remote_occupancy 2 * remote_dram_ns * slice_remote_reads
let slice_occupancy slice_local_occupancy + slice_remote_occupancy
let link_ticks 1300000
let upi_data 9 * linked_lines / 2
let qpi_data 8 * linked_lines / 2
let link_other 4 * linked_lines / 2
let stack_reads 16 * device_reads / 2
let stack_writes 16 * device_writes / 2
