.section .text.f,"axG",@progbits,f,comdat
.weak f
f: .cfi_startproc
  .cfi_personality 155, DW.ref.p
  .cfi_lsda 27, table
try: call g
done: ret
  .cfi_endproc
.section .gcc_except_table.f,"aG",@progbits,f,comdat
table: .byte 255, 255, 1
  .uleb128 end - sites
sites: .uleb128 try - f, done - try, 0, 0
end:
.section .data.rel.ro.personality,"awG",@progbits,DW.ref.p,comdat
.weak DW.ref.p
.hidden DW.ref.p
DW.ref.p: .quad p
