//! Each kind of read and dump error, from an input that causes it.

use probelf::ReadErrorKind;
use probelf::diff::bless;
use probelf::groups::{Dump, DumpErrorKind};
use probelf::lift::Lifted;
use probelf::probes::Probes;
use probelf::{Object, Section, SectionFlags, Target};

fn with_probe_section(bytes: &[u8], flags: SectionFlags) -> Vec<u8> {
    let mut object = Object::new(Target::X86_64);
    object.add_section(Section::new(".pseudo_probe").flags(flags).bytes(bytes)).unwrap();
    object.to_bytes().unwrap()
}

#[test]
fn a_read_error_says_what_kind_it_is() {
    let kind = |file: &[u8]| Probes::decode(file).unwrap_err().kind();
    let plain = SectionFlags::default();
    assert_eq!(kind(b"text"), ReadErrorKind::NotElf);
    assert_eq!(kind(&with_probe_section(&[], plain)[..100]), ReadErrorKind::Malformed);
    assert_eq!(kind(&with_probe_section(&[1], plain)), ReadErrorKind::MalformedProbes);
    let compressed = |header: &[u8]| kind(&with_probe_section(header, SectionFlags::COMPRESSED));
    let header = |method: u64, size: u64| [method, size, 1].map(u64::to_le_bytes).concat();
    assert_eq!(compressed(&[]), ReadErrorKind::Malformed);
    assert_eq!(compressed(&header(9, 1)), ReadErrorKind::Unsupported);
    assert_eq!(compressed(&header(1, 1 << 40)), ReadErrorKind::LimitExceeded);

    // A GUID, no probes, one child, and that child's call site.
    let nested = [1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1].repeat(2000);
    assert_eq!(kind(&with_probe_section(&nested, plain)), ReadErrorKind::LimitExceeded);

    let mut stripped = with_probe_section(&[], plain);
    let type_of_symtab = stripped.len() - 60;
    stripped[type_of_symtab] = 0;
    assert_eq!(kind(&stripped), ReadErrorKind::Stripped);

    let cut_off = &stripped[..stripped.len() - 1];
    assert_eq!(Lifted::new(cut_off).unwrap_err().kind(), ReadErrorKind::Malformed);

    let thin = format!("!<thin>\n{:48}{:<10}`\n", "missing.o/", 0);
    let error = Dump::of_binary("thin.a".as_ref(), thin.as_bytes()).unwrap_err();
    assert_eq!(error.kind(), ReadErrorKind::Io);
}

#[test]
fn a_dump_error_says_what_kind_it_is() {
    let kind = |name: &str, data: &[u8]| Dump::read(name.as_ref(), data).unwrap_err().kind();
    assert_eq!(kind("a", b"prose"), DumpErrorKind::Unrecognized);
    assert_eq!(kind("a", b"\x7fELF"), DumpErrorKind::Binary(ReadErrorKind::Malformed));
    assert_eq!(kind("a", b"[Index] Name"), DumpErrorKind::MalformedText);
    assert_eq!(kind("a.toml", b"target = 1"), DumpErrorKind::Spec);
    let error = bless("a".as_ref(), b"prose", &Dump::default()).unwrap_err();
    assert_eq!(error.kind(), DumpErrorKind::NotBlessable);
}

#[test]
fn check_lift_and_the_decoder_agree_that_a_late_sentinel_is_malformed() {
    let (counts, probe, sentinel) = ([2, 0], [1, 0x80, 0], [0, 0x20, 9, 0, 0, 0, 0, 0, 0, 0]);
    let mut object = Object::new(Target::X86_64);
    let symbol = object.symbol("f").unwrap();
    let (mut function, code) = (probelf::Function::new(symbol), probelf::SectionRef::of(symbol));
    object.add_function(function.code(&[0xc3])).unwrap();
    let tree = [&probelf::Guid::of("f").0.to_le_bytes()[..], &counts, &probe, &sentinel].concat();
    object.add_section(Section::new(".pseudo_probe").link(code).bytes(&tree)).unwrap();
    let file = object.to_bytes().unwrap();

    let mut checker = probelf::check::Checker::new();
    checker.add("a.o".as_ref(), &file).unwrap();
    let messages = [
        Probes::decode(&file).unwrap_err().to_string(),
        Lifted::new(&file).unwrap().notes()[0].clone(),
        checker.finish()[0].problem.clone(),
    ];
    for message in messages {
        assert!(
            message.ends_with("offset 0xd: a sentinel is not the first probe of its tree"),
            "{message}"
        );
    }
}
