.section .text._start,"ax"
.globl _start, entry
_start: lea __start_list(%rip), %rax
  ud2
.section list,"aw"
entry: .quad 7
