.section .text._start,"ax"
.globl _start, unused
_start: ud2
end:
.section .sizes,"ao",@progbits,_start
  .uleb128 end - _start
.section .text.unused,"ax"
unused: ret
.section .sizes,"ao",@progbits,unused
  .byte 1
