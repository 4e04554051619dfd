//! Describes thread-local variables.
//!
//! Such a variable has no address. Its location is its offset among the thread-locals of its program
//! or library, followed by an operation that has the debugger add the current thread's base:
//!
//! ```text
//! DW_OP_const8u <offset>  DW_OP_form_tls_address
//! ```
//!
//! gimli can relocate only the operand of `DW_OP_addr`, to which a debugger would add the load
//! address. So gimli writes that operation, and we change it afterwards.

use gimli::write::{Address, Expression, Relocation, RelocationTarget};
use object::elf;

use super::serialize::Serialized;
use crate::format::target::{Architecture, RelocationType, Target};

/// The `DW_AT_location` of the thread-local variable whose symbol `variable` names.
///
/// ```
/// use probelf::dwarf::{self, SourceLines, SourceUnit, gimli};
/// use probelf::{Data, DataKind, Object, Target};
///
/// let mut object = Object::new(Target::X86_64);
/// let depth = object.symbol("depth")?;
/// object.add_data(Data::new(depth).kind(DataKind::ThreadLocal).bytes(&[0; 4]))?;
///
/// let mut info = SourceLines::new(object.target(), &SourceUnit::new("a.c"))?.into_unit();
/// let entry = info.unit.add(info.unit.root(), gimli::DW_TAG_variable);
/// let location = dwarf::thread_local_location(dwarf::address(depth, 0));
/// let location = gimli::write::AttributeValue::Exprloc(location);
/// info.unit.get_mut(entry).set(gimli::DW_AT_location, location);
/// object.add_dwarf(&mut info)?;
/// # Ok::<(), probelf::Error>(())
/// ```
pub fn thread_local_location(variable: Address) -> Expression {
    let mut location = Expression::new();
    location.op_addr(variable);
    location.op(gimli::DW_OP_form_tls_address);
    location
}

impl Serialized {
    /// In a section that gimli wrote, turns each `DW_OP_addr` of a thread-local into a constant.
    /// Fails with the number of such a symbol that is used as an ordinary address.
    pub fn make_offsets_constant(
        &mut self,
        is_thread_local: impl Fn(usize) -> bool,
    ) -> Result<(), usize> {
        let adds_base = [gimli::DW_OP_form_tls_address.0, gimli::DW_OP_GNU_push_tls_address.0];
        for &Relocation { offset, size, target, .. } in &self.relocations {
            let RelocationTarget::Symbol(symbol) = target else { continue };
            if !is_thread_local(symbol) {
                continue;
            }
            match self.bytes.get_mut(offset.wrapping_sub(1)..=offset + usize::from(size)) {
                Some([before, .., after])
                    if *before == gimli::DW_OP_addr.0 && adds_base.contains(after) =>
                {
                    *before = if size == 4 { gimli::DW_OP_const4u } else { gimli::DW_OP_const8u }.0
                }
                _ => return Err(symbol),
            }
        }
        Ok(())
    }
}

/// The type and addend that put a thread-local's offset in this field of the section `id`. An error
/// is worded to follow "it is thread-local, and".
pub(crate) fn offset_relocation(
    target: Target,
    id: gimli::SectionId,
    field: &Relocation,
) -> Result<(RelocationType, i64), String> {
    use Architecture::*;
    use gimli::SectionId::{DebugFrame, EhFrame};
    /// PowerPC's relocation counts from this far into the thread-locals, and debuggers do not.
    const POWERPC_BIAS: i64 = 0x8000;

    if field.eh_pe.is_some() || matches!(id, EhFrame | DebugFrame) {
        return Err("so has no address".into());
    }
    let (kind, bias) = match (target.architecture(), field.size) {
        (X86_64, 8) => (elf::R_X86_64_DTPOFF64, 0),
        (X86_64, 4) => (elf::R_X86_64_DTPOFF32, 0),
        (I686, 4) => (elf::R_386_TLS_LDO_32, 0),
        (Arm, 4) => (elf::R_ARM_TLS_LDO32, 0),
        (S390x, 8) => (elf::R_390_TLS_LDO64, 0),
        (Ppc64, 8) => (elf::R_PPC64_DTPREL64, POWERPC_BIAS),
        (LoongArch64, 8) => (elf::R_LARCH_TLS_DTPREL64, 0),
        // lld and mold refuse `R_RISCV_TLS_DTPREL64` here. These are what clang writes.
        (Riscv64, 8) => (elf::R_RISCV_64, 0),
        (Riscv32, 4) => (elf::R_RISCV_32, 0),
        (Aarch64, _) => return Err("no AArch64 linker puts its offset in debug info".into()),
        (_, size) => {
            return Err(format!("its offset needs {} bytes, not {size}", target.pointer_size()));
        }
    };
    Ok((RelocationType(kind.0), field.addend.wrapping_add(bias)))
}
