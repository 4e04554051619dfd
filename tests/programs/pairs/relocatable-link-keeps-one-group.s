.section .text.f,"axG",@progbits,f,comdat
.weak f
f: lea count(%rip), %rax
  ret
.section .bss.count,"awG",@nobits,f,comdat
.weak count
count: .zero 4
