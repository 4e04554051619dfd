//! The rule about what an ABI asks of function symbols.

use object::elf;

use super::subject::{Report, Subject};
use super::{Rule, and_others};
use crate::format::ByteOrder;
use crate::read::ReadError;
use crate::read::elf::Symbol;

/// In PowerPC's ELFv1, a function's symbol names an entry of `.opd`, which holds the address of the
/// code. A call through a pointer to the code itself reads instructions as that entry, and crashes.
pub(super) fn check(subject: &Subject, report: &mut Report) -> Result<(), ReadError> {
    let header = &subject.file.header;
    if header.e_machine != elf::EM_PPC64
        || subject.file.byte_order() != ByteOrder::Big
        || header.e_flags.0 & 3 == 2
    {
        return Ok(());
    }
    // By convention, a name with a dot in front is that of the code. Hidden ones are the helpers of
    // compilers' run-time libraries, which are only ever called directly.
    let is_stray = |symbol: &&Symbol| {
        symbol.is_function()
            && !symbol.is_local()
            && symbol.sym.st_other.visibility() != elf::STV_HIDDEN
            && !symbol.name.starts_with(b".")
            && subject.section_of(symbol).is_some_and(|section| section.has(elf::SHF_EXECINSTR))
    };
    let mut strays = subject.symbols.iter().filter(is_stray);
    let Some(first) = strays.next() else { return Ok(()) };
    let others = and_others(strays.count());
    let problem = format_args!("points to code, but in ELFv1 it must point into `.opd`{others}");
    report.add(Rule::FunctionOutsideOpd, first, problem)
}
