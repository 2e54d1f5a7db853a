file format/event config:0-7
file format/umask config:8-15,32-57
event 0x0 0xf slice_ticks clock  # UNC_CHA_CLOCKTICKS
event 0xc816fe00000136 0x1 slice_local_occupancy  # UNC_CHA_TOR_OCCUPANCY.IA_MISS_DRD_LOCAL
event 0xc816fe00000135 0xf slice_local_reads  # UNC_CHA_TOR_INSERTS.IA_MISS_DRD_LOCAL
event 0xc8177e00000136 0x1 slice_remote_occupancy  # UNC_CHA_TOR_OCCUPANCY.IA_MISS_DRD_REMOTE
event 0xc8177e00000135 0xf slice_remote_reads  # UNC_CHA_TOR_INSERTS.IA_MISS_DRD_REMOTE
register
