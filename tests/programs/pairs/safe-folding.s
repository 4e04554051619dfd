.globl f, g, h
.section .text.f,"ax"
f: ret
.section .text.g,"ax"
g: ret
.section .text.h,"ax"
h: ret
.addrsig
.addrsig_sym h
