.section .text._start,"ax"
.globl _start, constructor, kept, needed, dead
_start: .reloc ., R_X86_64_NONE, needed
  ud2
.section .init_array,"aw"
  .quad constructor
.section .text.constructor,"ax"
constructor: ret
.section .text.kept,"axR"
kept: ret
.section .text.needed,"ax"
needed: ret
.section .text.dead,"ax"
dead: ret
