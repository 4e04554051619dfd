.section .text.f,"axG",@progbits,f,comdat
.weak f
f:
start: nop
  ret
end:
.section .debug_ranges
  .quad start, end
