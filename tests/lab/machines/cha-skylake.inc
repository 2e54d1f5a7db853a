include uncore.inc
file format/filter_rem config1:32
file format/filter_loc config1:33
file format/filter_nm config1:36
file format/filter_not_nm config1:37
file format/filter_opc0 config1:41-50
event 0x0 0xf slice_ticks clock  # UNC_CHA_CLOCKTICKS
event 0x4043200002136 0x1 slice_local_occupancy  # UNC_CHA_TOR_OCCUPANCY.IA_MISS, filter 0x40432
event 0x4043200002135 0xf slice_local_reads  # UNC_CHA_TOR_INSERTS.IA_MISS
event 0x4043100002136 0x1 slice_remote_occupancy  # The same with the filter 0x40431
event 0x4043100002135 0xf slice_remote_reads
register
