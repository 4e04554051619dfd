.section .tdata.pair,"awTG",@progbits,pair,comdat
.weak pair
pair: .long 1, 2
.section .debug_info
  .quad pair@DTPOFF+4
