.section .text.f,"axG",@progbits,f,comdat
.weak f
f: nop
inner: ret
.section .data.pointer,"aw"
pointer: .quad inner
