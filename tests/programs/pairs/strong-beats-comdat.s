#--- a.s
.section .text.main,"ax"
.globl main
main: jmp f
.section .text.f,"axG",@progbits,f,comdat
.weak f
f: mov $1, %eax
  ret
#--- b.s
.section .text.f,"ax"
.globl f
f: mov $2, %eax
  ret
