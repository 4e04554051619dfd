.section .text.get,"ax"
.globl get, depth
get: mov %fs:0, %rax
  add depth@GOTTPOFF(%rip), %rax
  ret
.section .tbss.depth,"awT",@nobits
depth: .zero 4
