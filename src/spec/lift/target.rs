//! Finds the target that an object was made for.

use object::elf;

use super::unrepresentable;
use crate::format::names::ARM_ATTRIBUTES;
use crate::format::target::Target;
use crate::format::target::arm::ArmVersion;
use crate::read::ReadError;
use crate::read::elf::File;

/// The target that matches the file's machine, width and byte order, with its name.
pub(super) fn of(file: &File) -> Result<(String, Target), ReadError> {
    let header = &file.header;
    let matches = |target: Target| {
        (target.machine(), target.is_64(), target.byte_order())
            == (header.e_machine, file.is_64(), file.byte_order())
    };
    let named = Target::NAMED.into_iter().find(|named| matches(named.1));
    let named = named.map(|(name, target)| arm_triple(file, name).unwrap_or((name.into(), target)));
    named.ok_or_else(|| {
        let bits = file.pointer_size() * 8;
        unrepresentable(
            "the ELF header",
            format_args!("the {bits}-bit target {:?}", header.e_machine),
        )
    })
}

/// The triple of `machine` for which the writer would add the file's `.ARM.attributes` by itself.
fn arm_triple(file: &File, machine: &str) -> Option<(String, Target)> {
    let sections = (0..file.section_count()).filter_map(|index| file.section(index).ok());
    let is_arm = file.header.e_machine == elf::EM_ARM;
    let mut named =
        sections.take_while(|_| is_arm).filter(|it| it.name == ARM_ATTRIBUTES.as_bytes());
    let section = named.next().filter(|it| {
        let header = &it.header;
        it.index + 1 == file.section_count()
            && (header.sh_type, header.sh_link, header.sh_info) == (elf::SHT_ARM_ATTRIBUTES, 0, 0)
    })?;
    let contents = file.data(&section).ok()?;
    let triples = ArmVersion::all()
        .flat_map(|it| ["eabi", "eabihf"].map(|abi| format!("{machine}{}-none-{abi}", it.name())));
    triples.into_iter().find_map(|triple| {
        let target: Target = triple.parse().ok()?;
        (target.arm?.encode(target.byte_order()) == contents).then_some((triple, target))
    })
}
