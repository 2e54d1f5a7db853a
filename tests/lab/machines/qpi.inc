include uncore.inc
event 0x14 0xf link_ticks clock  # UNC_Q_CLOCKTICKS
event 0x200 0xf qpi_data  # UNC_Q_TxL_FLITS_G0.DATA
event 0x400 0xf link_other  # UNC_Q_TxL_FLITS_G0.NON_DATA
register
