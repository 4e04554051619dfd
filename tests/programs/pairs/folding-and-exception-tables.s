.globl f, g, h
.section .text.f,"ax"
f: .cfi_startproc
  ret
  .cfi_endproc
.section .text.g,"ax"
g: .cfi_startproc
  ret
  .cfi_endproc
.section .text.h,"ax"
h: .cfi_startproc
  .cfi_lsda 27, table
  ret
  .cfi_endproc
.section .gcc_except_table.h,"a"
table: .byte 255
