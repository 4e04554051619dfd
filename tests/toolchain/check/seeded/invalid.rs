//! The invalid groups that the random sets do not draw, each with its copies winning and losing.

use object::elf::*;
use probelf::check::{Checker, Level, Linker, Rule};

use super::LINKERS;
use super::elf::{File, Info, Link, Relocation, Section, Symbol, SymbolRef};
use crate::support::Sandbox;

fn add_group(file: &mut File, signature: &str, members: &[u32]) {
    file.add(Section {
        name: ".group".to_owned(),
        kind: SHT_GROUP.0,
        bytes: [GRP_COMDAT.0].iter().chain(members).flat_map(|it| it.to_le_bytes()).collect(),
        link: Link::Symbols,
        info: Info::Symbol(SymbolRef::Named(signature.to_owned())),
        entry_size: 4,
        ..Section::default()
    });
}

/// Adds a weak function of `code`, in which each of `targets` is the operand of a 5-byte instruction.
fn add_function(file: &mut File, name: &str, flags: u64, code: &[u8], targets: &[&str]) {
    let relocations = targets.iter().enumerate().map(|(at, target)| Relocation {
        offset: 5 * at + 1,
        target: SymbolRef::Named((*target).to_owned()),
        addend: -4,
        is_absolute: false,
    });
    let section = Section {
        name: format!(".text.{name}"),
        kind: SHT_PROGBITS.0,
        flags: flags | SHF_ALLOC.0 | SHF_EXECINSTR.0,
        bytes: code.to_vec(),
        ..Section::default()
    };
    let section = file.add_relocated(section, relocations.collect())[0];
    let id = SymbolRef::Named(name.to_owned());
    file.symbols.push(Symbol { id, binding: STB_WEAK, kind: STT_FUNC, section });
}

/// With `start.o`, which calls `f` and `g`, and with a sound copy of each in `f.o` and `g.o`.
fn with_sound_objects() -> Sandbox {
    let (sandbox, mut start) = (Sandbox::new(), File::default());
    let calls_and_exit = b"\xe8\0\0\0\0\xe8\0\0\0\0\xb8\x3c\0\0\0\x31\xff\x0f\x05";
    add_function(&mut start, "_start", 0, calls_and_exit, &["f", "g"]);
    add_function(&mut start, "leaf", 0, b"\xc3", &[]);
    sandbox.write("start.o", start.into_bytes());
    for name in ["f", "g"] {
        let mut file = File::default();
        add_group(&mut file, name, &[2]);
        add_function(&mut file, name, SHF_GROUP.0, b"\xc3", &[]);
        sandbox.write(format!("{name}.o"), file.into_bytes());
    }
    sandbox
}

/// Sections 1 and 2 are the groups, 3 and 4 the code and relocations of `f`, and 5 and 6 those of `g`.
fn object_with(members: [&[u32]; 2]) -> Vec<u8> {
    let mut file = File::default();
    add_group(&mut file, "f", members[0]);
    add_group(&mut file, "g", members[1]);
    for name in ["f", "g"] {
        // A jump that runs into a trap unless it is relocated.
        add_function(&mut file, name, SHF_GROUP.0, b"\xe9\0\0\0\0\xcc", &["leaf"]);
    }
    file.into_bytes()
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn an_invalid_group_is_an_error_for_exactly_the_linkers_that_go_wrong() {
    let cases: [(Rule, [&[u32]; 2]); 12] = [
        (Rule::GroupFlagWithoutGroup, [&[3], &[5, 6]]),
        (Rule::RelocationsOutsideGroup, [&[3], &[5, 6, 4]]),
        (Rule::SectionInTwoGroups, [&[3, 4, 3], &[5, 6]]),
        (Rule::SectionInTwoGroups, [&[3, 4], &[5, 6, 4]]),
        (Rule::SectionInTwoGroups, [&[3, 4], &[5, 6, 3, 4]]),
        (Rule::SectionInTwoGroups, [&[3, 4, 5, 6], &[5, 6]]),
        (Rule::InvalidGroupMember, [&[3, 4, 0], &[5, 6]]),
        (Rule::InvalidGroupMember, [&[3, 4, 1], &[5, 6]]),
        (Rule::InvalidGroupMember, [&[3, 4, 2], &[5, 6]]),
        (Rule::InvalidGroupMember, [&[3, 4], &[5, 6, 1]]),
        (Rule::InvalidGroupMember, [&[3, 4, 1 << 30], &[5, 6]]),
        (Rule::InvalidGroupMember, [&[1 << 30], &[5, 6]]),
    ];
    let sandbox = with_sound_objects();
    let check = |files: &str, rule: Rule| {
        let mut checker = Checker::new();
        files.split(' ').for_each(|it| checker.add(it.as_ref(), &sandbox.read(it)).unwrap());
        Vec::from_iter(checker.finish().into_iter().filter(|finding| finding.rule == rule))
    };
    let mut mistakes = Vec::new();
    for (rule, members) in cases {
        sandbox.write("odd.o", object_with(members));
        assert_eq!(check("odd.o", rule)[0].level, Level::Error);
        for order in ["odd.o f.o g.o", "f.o odd.o g.o", "g.o odd.o f.o", "f.o g.o odd.o"] {
            let files = format!("start.o {order}");
            let findings = check(&files, rule);
            let is_named = |linker: &Linker| findings.iter().any(|it| it.linkers.contains(linker));
            for (linker, command) in LINKERS {
                let works = sandbox.attempt(&format!("{command} {files} -o program")).code
                    == Some(0)
                    && sandbox.attempt("./program").code == Some(0);
                if is_named(&linker) == works {
                    mistakes.push(format!("{members:?}, {order}: {linker} works: {works}"));
                }
            }
            assert!(!findings.is_empty());
            assert!(
                findings.iter().all(|it| (it.level == Level::Warning) == it.linkers.is_empty())
            );
        }
    }
    assert!(mistakes.is_empty(), "{mistakes:#?}");
}
