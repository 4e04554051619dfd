.section .text.helper,"axG",@progbits,key
helper: ret
