include uncore.inc
file format/ch_mask config:36-43
file format/fc_mask config:44-46
event 0x70f000000483 0x3 stack_reads  # UNC_IIO_DATA_REQ_OF_CPU.MEM_READ.PART0 to 3
event 0x70f000000183 0x3 stack_writes  # UNC_IIO_DATA_REQ_OF_CPU.MEM_WRITE.PART0 to 3
register
