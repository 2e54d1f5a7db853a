include uncore.inc
file format/ch_mask config:36-47
file format/fc_mask config:48-50
event 0x70ff000000483 0x3 stack_reads  # UNC_IIO_DATA_REQ_OF_CPU.MEM_READ.ALL_PARTS
event 0x70ff000000183 0x3 stack_writes  # UNC_IIO_DATA_REQ_OF_CPU.MEM_WRITE.ALL_PARTS
register
