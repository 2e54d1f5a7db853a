file format/event config:0-7
file format/umask config:8-15,32-57
event 0x1 0xf slice_ticks clock  # UNC_CHA_CLOCKTICKS
event 0xc827fe00000136 0x1 slice_occupancy  # UNC_CHA_TOR_OCCUPANCY.IA_MISS_DRD_OPT
event 0xc827fe00000135 0xf slice_reads  # UNC_CHA_TOR_INSERTS.IA_MISS_DRD_OPT
register
