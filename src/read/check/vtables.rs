//! Reads which function each slot of a C++ vtable holds.
//!
//! A slot is a relocation within the vtable's symbol. Compilers agree on the size of a vtable, but not
//! quite on its slots:
//!
//! ```text
//! struct Base { virtual ~Base(); virtual void run() = 0; };   struct Derived : Base { ... };
//!
//! slot of          GCC                   clang -O0              clang -O2
//! Base             empty                 Base::~Base            Base::~Base
//! Derived          Derived::~Derived     Derived::~Derived      Base::~Base, as it does the same
//! ```
//!
//! So an empty slot agrees with anything, and so does one that leads to a local symbol, whose name
//! says nothing. All destructors agree with each other.

use super::subject::Subject;
use crate::read::ReadError;
use crate::read::elf::{Budget, Rel, Symbol};
use crate::util::hash::Map;

/// The relocations of the sections that hold vtables, by section and then by offset.
pub(super) struct Vtables(Map<u32, Vec<Rel>>);

fn is_vtable(symbol: &Symbol) -> bool {
    symbol.name.starts_with(b"_ZTV")
}

impl Vtables {
    pub fn of(subject: &Subject) -> Result<Self, ReadError> {
        let homes = subject.symbols.iter().filter(|it| is_vtable(it));
        let mut all = Map::from_iter(homes.filter_map(|it| Some((it.sym.section?, Vec::new()))));
        for table in subject.sections.iter().filter(|section| section.holds_relocations()) {
            if let Some(relocations) = all.get_mut(&table.header.sh_info) {
                relocations.extend(subject.file.relocations(table)?);
            }
        }
        all.values_mut().for_each(|relocations| relocations.sort_by_key(|it| it.r_offset));
        Ok(Self(all))
    }

    /// The offset of each slot that names a global symbol, and that symbol. There are none unless
    /// `symbol` is a vtable.
    pub fn slots<'s>(
        &self,
        subject: &'s Subject,
        symbol: &Symbol,
        budget: &mut Budget,
    ) -> Result<Vec<(u64, &'s Symbol<'s>)>, ReadError> {
        let section = symbol.sym.section.filter(|_| is_vtable(symbol));
        let Some(relocations) = section.and_then(|it| self.0.get(&it)) else { return Ok(vec![]) };
        let (start, size) = (symbol.sym.st_value, symbol.sym.st_size);
        let rest = &relocations[relocations.partition_point(|it| it.r_offset < start)..];
        let mut slots = Vec::new();
        for relocation in rest.iter().take_while(|it| it.r_offset - start < size) {
            let held = subject.symbols.get(relocation.r_sym as usize).filter(|it| !it.is_local());
            budget.spend(size_of::<Rel>() + held.map_or(0, |it| it.name.len()))?;
            slots.extend(held.map(|held| (relocation.r_offset - start, held)));
        }
        Ok(slots)
    }
}

/// Whether two slots that hold the functions of these mangled names do the same.
pub(super) fn agree(names: [&[u8]; 2]) -> bool {
    let [a, b] = names.map(role);
    a == b
}

#[derive(PartialEq)]
enum Role<'a> {
    Destructor,
    /// A pure or deleted function.
    Trap,
    /// The mangled name of the function that it leads to, without the `_Z`.
    Function(&'a [u8]),
}

fn role(name: &[u8]) -> Role<'_> {
    // Compilers add suffixes such as `.cfi` and `.llvm.42`.
    let name = name.split(|&byte| byte == b'.').next().unwrap_or(name);
    if matches!(name, b"__cxa_pure_virtual" | b"__cxa_deleted_virtual") {
        return Role::Trap;
    }
    let function = behind_thunk(name.strip_prefix(b"_Z").unwrap_or(name));
    if is_destructor(function) { Role::Destructor } else { Role::Function(function) }
}

/// A thunk's name is `T`, its adjustments, and then the name of the method that it jumps to, which
/// starts with `N`, or with `Z` in a local class. Compilers spell some adjustments differently.
fn behind_thunk(name: &[u8]) -> &[u8] {
    let is_thunk = matches!(name, [b'T', b'h' | b'v' | b'c', ..]);
    let start = name.iter().position(|byte| is_thunk && matches!(byte, b'N' | b'Z'));
    &name[start.unwrap_or(0)..]
}

/// A destructor's name ends in `D0Ev`, `D1Ev` or `D2Ev`. Before the `Ev` it can have ABI tags, such
/// as `B8ne220100`.
fn is_destructor(name: &[u8]) -> bool {
    let Some(mut name) = name.strip_suffix(b"Ev") else { return false };
    while !matches!(name, [.., b'D', b'0'..=b'2']) {
        let Some(tag) = memchr::memrchr(b'B', name) else { return false };
        let digits = name[tag + 1..].iter().take_while(|it| it.is_ascii_digit()).count();
        let (length, text) = name[tag + 1..].split_at(digits);
        if length != text.len().to_string().as_bytes() {
            return false;
        }
        name = &name[..tag];
    }
    true
}

#[cfg(test)]
mod tests {
    fn agree(a: &str, b: &str) -> bool {
        super::agree([a.as_bytes(), b.as_bytes()])
    }

    #[test]
    fn destructors_agree_with_each_other_only() {
        assert!(agree("_ZN7DerivedD1Ev", "_ZN4BaseD2Ev"));
        assert!(agree("_ZThn8_N7DerivedD1Ev", "_ZN4BaseD2B8ne220100B1xEv"));
        assert!(!agree("_ZN4BaseD1Ev", "_ZN4Base3runEv"));
    }

    #[test]
    fn a_thunk_counts_as_its_function() {
        assert!(agree("_ZTch0_v0_n24_N1B5cloneEv", "_ZTcv0_n24_v0_n24_N1B5cloneEv"));
        assert!(agree("_ZTv0_n32_N1B3runEv", "_ZN1B3runEv.cfi"));
        assert!(!agree("_ZThn8_N1B3runEv", "_ZThn8_N1A3runEv"));
    }
}
