.globl f, g, h, one
.section .text.f,"ax"
f: lea one(%rip), %rax
  ret
.section .text.g,"ax"
g: lea one(%rip), %rax
  ret
.section .text.h,"ax"
h: lea one+4(%rip), %rax
  ret
.section .data.one,"aw"
one: .quad 1
