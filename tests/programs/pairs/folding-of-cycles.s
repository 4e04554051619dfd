.globl ping, pong
.section .text.ping,"ax"
ping: jmp pong
.section .text.pong,"ax"
pong: jmp ping
