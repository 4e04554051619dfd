.section .text._start,"ax"
.globl _start
_start: .cfi_startproc
  ud2
  .cfi_endproc
.section .text.unused,"axG",@progbits,unused,comdat
.weak unused
unused: .cfi_startproc
  .cfi_lsda 27, table
  ret
  .cfi_endproc
.section .gcc_except_table.unused,"aG",@progbits,unused,comdat
table: .byte 255
