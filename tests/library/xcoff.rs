//! What the builder refuses in XCOFF, and what overflows that format.

use object::{Object as _, ObjectSection, ObjectSymbol};
use probelf::spec::{Format, Spec};
use probelf::*;

use crate::support::assert_contains;

const TARGETS: [Target; 2] = [Target::PPC64_AIX, Target::PPC_AIX];

#[track_caller]
fn refusal(target: &str, keys: &str) -> String {
    let spec = format!("target = '{target}-ibm-aix'\n{keys}");
    Spec::new(spec.as_bytes(), Format::Toml).build().unwrap_err().to_string()
}

/// A spec's one function, which has eight bytes and these further keys.
fn function(keys: &str) -> String {
    format!("[[item]]\nkind = 'function'\nname = 'f'\ncode = '48000001 e8620000'\n{keys}")
}

#[test]
fn triples() {
    assert_eq!("powerpc64-ibm-aix".parse(), Ok(Target::PPC64_AIX));
    assert_eq!("powerpc-ibm-aix7.2.0.0".parse(), Ok(Target::PPC_AIX));
    for other in ["powerpc64le-ibm-aix", "x86_64-ibm-aix", "powerpc-linux-gnu", "powerpc"] {
        assert!(other.parse::<Target>().is_err(), "{other}");
    }
    assert_eq!(Target::PPC_AIX.relocation("R_POS"), Some(Target::PPC_AIX.pointer_relocation()));
    assert_eq!(Target::PPC64_AIX.relocation("R_PPC64_REL24"), None);
    assert_eq!(Target::PPC64.relocation("R_TOC"), None);
}

#[test]
fn counters_are_private_whatever_the_options_and_every_way_of_writing_agrees() {
    for target in TARGETS {
        let mut object = Object::new(target);
        let symbol = object.symbol("f").unwrap();
        let counters = object.declare_counters(symbol, 2).unwrap();
        let mut function = Function::new(Symbol::new(symbol).binding(Binding::Global));
        function.comdat().cfg_hash(CfgHash(1)).counters(counters).code(&[0x80, 0x62, 0, 0]);
        function.relocation(Relocation::new(2, RelocationType::XCOFF_TOC, counters.symbol(), 0));
        object.add_function(&function).unwrap();

        let (bytes, mut streamed) = (object.to_bytes().unwrap(), Vec::new());
        object.write(&mut streamed).unwrap();
        assert!(bytes == streamed && bytes == object.into_bytes().unwrap());
        let file = object::File::parse(&bytes[..]).unwrap();
        let shared = file.symbols().filter(|it| it.is_global());
        let shared = Vec::from_iter(shared.map(|it| (it.name().unwrap(), it.is_weak())));
        assert_eq!(shared, [(".f", true), ("f", true)]);
        assert!(file.symbol_by_name("__profc_f").is_none());
    }
}

#[test]
fn the_library_refuses_what_only_elf_has_and_stays_unchanged() {
    type Spoil = fn(&mut Function, &mut Object);
    let cases: [(Spoil, &str); 7] = [
        (|f, _| _ = f.probe(Probe::block(1, 0)), "pseudo probes"),
        (|f, _| _ = f.retain(), "a retained section"),
        (|f, it| _ = f.group(Group::Plain(it.symbol("g").unwrap())), "not COMDAT"),
        (|f, _| _ = f.attach(Section::new(".debug_info")), "not loaded"),
        (|f, _| _ = f.attach(Section::new(".eh_frame")), "unwind tables"),
        (|f, it| _ = f.label(0, Symbol::new(it.symbol("l").unwrap()).other(0x60)), "`st_other`"),
        (
            |f, it| {
                _ = f.relocation(Relocation::new(
                    0,
                    RelocationType::NONE,
                    it.symbol("x").unwrap(),
                    0,
                ))
            },
            "not one of XCOFF's",
        ),
    ];
    for (spoil, message) in cases {
        let mut object = Object::new(Target::PPC64_AIX);
        let mut function = Function::new(object.symbol("f").unwrap());
        spoil(function.code(&[0; 8]), &mut object);
        let error = object.add_function(&function).unwrap_err();
        assert_eq!(error.item(), "function `f`");
        assert_contains(&error.to_string(), message);
        assert!(object.to_bytes().unwrap() == Object::new(Target::PPC64_AIX).to_bytes().unwrap());
    }
    let error = Object::new(Target::PPC_AIX.with_os_abi(3)).to_bytes().unwrap_err();
    assert!(matches!(error.cause(), Cause::NotInXcoff { .. }));
}

#[test]
fn a_spec_is_refused_at_what_only_elf_has() {
    let item = |keys: &str| format!("item = [{{ name = 'x', {keys} }}]");
    let relocation = |keys: &str| function(&format!("relocations = [{{ {keys} }}]"));
    for (keys, message) in [
        ("e-flags = 0".to_owned(), "`e-flags` is for ELF"),
        ("gnu-stack = true".to_owned(), "`gnu-stack` is for ELF"),
        ("counter-linkage = 'comdat'".to_owned(), "always `private`"),
        (function("probes = [{ index = 1, offset = 0 }]"), "XCOFF has no pseudo probes"),
        (function("group = true"), "`group` is for ELF"),
        (function("type = 'ifunc'"), "an indirect function"),
        (item("kind = 'descriptor', cfg-hash = 1"), "pseudo probes or their descriptors"),
        (item("kind = 'data', size = 4, section = '.tdata'"), "thread-local data"),
        (item("kind = 'data', size = 8, section = '.init_array'"), "special ELF type"),
        (item("kind = 'symbol', value = 4"), "an absolute symbol"),
        (relocation("offset = 0, type = 'R_PPC64_REL24', symbol = 'g'"), "R_PPC64_REL24"),
        (relocation("offset = 4, type = 'R_TOC', symbol = 'g'"), "2 bytes into its instruction"),
        (relocation("offset = 2, type = 'R_RBR', symbol = 'g'"), "start of an instruction"),
        (relocation("offset = 0, type = 'R_RBR', symbol = ''"), "needs a symbol"),
        (relocation("offset = 99, type = 'R_POS', symbol = 'g', unchecked = true"), "be checked"),
        (function("") + "[[item]]\nkind = 'data'\nname = '.f'\nsize = 1", "item[1]: symbol `.f`"),
        (relocation("offset = 8, type = 'R_REF', symbol = 'g'"), "reaches outside"),
        (
            relocation(
                "offset = 0, type = 'R_POS', symbol = 'g' }, { offset = 2, type = 'R_TOC', symbol = 'g'",
            ),
            "overlaps another",
        ),
        (function("symbols = [{ name = '.f', binding = 'global' }]"), "`.f` is already defined"),
    ] {
        for target in ["powerpc", "powerpc64"] {
            assert_contains(&refusal(target, &keys), message);
        }
    }
}

#[test]
fn nothing_that_overflows_is_cut_off() {
    let relocation = |kind: &str, addend: i64| {
        function(&format!(
            "relocations = [{{ offset = 0, type = '{kind}', symbol = 'g', addend = {addend} }}]"
        ))
    };
    let zeros = |name: &str, binding: &str, size: u64| {
        format!("[[item]]\nkind = 'data'\nname = '{name}'\nbinding = '{binding}'\nsize = {size}\n")
    };
    let two = |size| zeros("a", "local", size) + &zeros("b", "local", size);
    for (target, keys, message) in [
        ("powerpc64", relocation("R_RBR", 1 << 25), "2:1: item[0]: csect `.f`: XCOFF keeps"),
        ("powerpc64", relocation("R_RBR", 1 << 25), "cannot hold 33554432"),
        ("powerpc64", relocation("R_RBR", 2), "addend must be a multiple of 4"),
        ("powerpc64", relocation("R_POS_32", 1 << 32), "cannot hold 4294967296"),
        ("powerpc64", relocation("R_REL_32", 1 << 31), "cannot hold 2147483648"),
        ("powerpc", relocation("R_POS", 1 << 32), "does not fit in 32 bits"),
        ("powerpc", zeros("a", "local", 1 << 32), "too large for XCOFF"),
        ("powerpc", two(1 << 31), "csect `b`: it is too large for XCOFF"),
        ("powerpc64", two(1 << 62), "csect `b`: it is too large for XCOFF"),
        ("powerpc64", zeros("a", "global", 1 << 40), "only local and common"),
    ] {
        assert_contains(&refusal(target, &keys), message);
    }
}

/// An object with one function of `count` instructions, each with a relocation.
fn with_relocations(target: Target, kind: RelocationType, count: u32) -> Result<Vec<u8>, Error> {
    let mut object = Object::new(target);
    let (mut function, other) = (Function::new(object.symbol("f")?), object.symbol("other")?);
    for at in 0..count {
        function.code(&[0x80, 0x62, 0, 0]).relocation(Relocation::new(
            4 * at + 2,
            kind,
            other,
            at.into(),
        ));
    }
    object.add_function(&function)?;
    object.into_bytes()
}

#[test]
fn the_toc_and_the_count_of_relocations_fill_to_their_limits() {
    let text = |bytes: &[u8], check: &dyn Fn(object::Section)| {
        check(object::File::parse(bytes).unwrap().section_by_name(".text").unwrap())
    };
    let full = with_relocations(Target::PPC64_AIX, RelocationType::XCOFF_TOC, 4096).unwrap();
    text(&full, &|text| assert!(text.data().unwrap().ends_with(&[0x7f, 0xf8])));
    let error = with_relocations(Target::PPC64_AIX, RelocationType::XCOFF_TOC, 4097).unwrap_err();
    assert_contains(&error.to_string(), "`R_TOCU` and `R_TOCL` reach more");
    let far = with_relocations(Target::PPC64_AIX, RelocationType::XCOFF_TOCU, 4097).unwrap();
    text(&far, &|text| assert!(text.data().unwrap().ends_with(&[0, 0, 0x80, 0x62, 0, 1])));

    for (target, count) in [(Target::PPC_AIX, 0xfffe), (Target::PPC64_AIX, 0x10000)] {
        let bytes = with_relocations(target, RelocationType::XCOFF_REF, count).unwrap();
        text(&bytes, &|text| assert_eq!(text.relocations().count(), count as usize));
    }
    let error = with_relocations(Target::PPC_AIX, RelocationType::XCOFF_REF, 0xffff).unwrap_err();
    assert_contains(&error.to_string(), "the limit is 65534 relocations");
}
