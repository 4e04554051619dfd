.section .text.get,"ax"
.globl get, depth
get: mov %fs:0, %rax
  lea depth@TPOFF(%rax), %rax
  ret
.section .tdata.depth,"awT"
depth: .long 1
