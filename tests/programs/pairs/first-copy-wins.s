#--- a.s
.section .text.main,"ax"
.globl main
main: jmp pick
.section .text.pick,"axG",@progbits,pick,comdat
.weak pick
pick: mov $1, %eax
  ret
.section .data.from_a,"awG",@progbits,pick,comdat
.weak from_a
from_a: .long 1
#--- b.s
.section .text.pick,"axG",@progbits,pick,comdat
.weak pick
pick: mov $2, %eax
  ret
.section .data.from_b,"awG",@progbits,pick,comdat
.weak from_b
from_b: .long 2
