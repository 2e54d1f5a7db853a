include uncore.inc
file format/filter_opc config1:52-60
event 0x0 0xf slice_ticks clock  # UNC_C_CLOCKTICKS
event 0x1820000000002336 0x1 slice_local_occupancy  # UNC_C_TOR_OCCUPANCY.MISS_LOCAL_OPCODE
event 0x1820000000002335 0xf slice_local_reads  # UNC_C_TOR_INSERTS.MISS_LOCAL_OPCODE
event 0x1820000000008336 0x1 slice_remote_occupancy  # UNC_C_TOR_OCCUPANCY.MISS_REMOTE_OPCODE
event 0x1820000000008335 0xf slice_remote_reads  # UNC_C_TOR_INSERTS.MISS_REMOTE_OPCODE
register
