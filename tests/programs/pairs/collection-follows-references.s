.section .text._start,"ax"
.globl _start, table, callback, dead
_start: mov table@GOTPCREL(%rip), %rax
  ud2
.section .data.table,"aw"
table: .quad callback
.section .text.callback,"ax"
callback: ret
.section .text.dead,"ax"
dead: jmp callback
