.section .text._start,"axG",@progbits,_start,comdat
.weak _start, unused
_start: ud2
.section .about,"G",@progbits,_start,comdat
  .asciz "live"
.section .text.unused,"axG",@progbits,unused,comdat
unused: ret
.section .about,"G",@progbits,unused,comdat
  .asciz "dead"
