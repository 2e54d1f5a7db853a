include uncore.inc
event 0x1 0xf link_ticks clock  # UNC_UPI_CLOCKTICKS
event 0xf02 0xf upi_data  # UNC_UPI_TxL_FLITS.ALL_DATA
event 0x9702 0xf link_other  # UNC_UPI_TxL_FLITS.NON_DATA
register
