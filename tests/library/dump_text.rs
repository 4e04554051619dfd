//! Text dumps as people keep them, and as they get damaged.

use probelf::diff::{Diff, Options, bless};
use probelf::groups::Dump;

use crate::support::{assert_contains, repository};

const CLEAN: &str = include_str!("../../golden/comdat-pair.groups");

fn read(text: impl AsRef<[u8]>) -> Result<Dump, String> {
    Dump::read("x.groups".as_ref(), text.as_ref()).map_err(|error| error.to_string())
}

fn each_line(change: impl Fn(&str) -> String) -> String {
    CLEAN.lines().map(|line| change(line) + "\n").collect()
}

fn with_checks(prefix: &str) -> String {
    each_line(|line| match line {
        "" => format!("{prefix}-EMPTY:"),
        _ if line.starts_with("COMDAT") => format!("{prefix}: {line}"),
        _ => format!("{prefix}-NEXT:{line}"),
    })
}

#[test]
fn every_golden_prints_back_as_it_is() {
    let files = repository("golden").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let dumps: Vec<_> = files.filter(|path| path.extension().unwrap() == "groups").collect();
    assert!(dumps.len() > 20);
    for path in dumps {
        let text = std::fs::read_to_string(path).unwrap();
        assert_eq!(read(&text).unwrap().to_string(), text);
    }
}

#[test]
fn the_way_a_dump_is_kept_makes_no_difference() {
    let sections = "Section Headers:\n  [Nr] Name Type\n  [ 0]      NULL\n  [ 1] .strtab STRTAB\n";
    let forms = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{}", CLEAN.trim()),
        CLEAN.replace("\n\n", "\n"),
        CLEAN.replace('\n', "\n \n"),
        CLEAN.replace("   [Index]    Name\n", ""),
        CLEAN.replace("   ", "\u{a0}\u{a0}"),
        each_line(|line| format!("\t{line}  ")),
        each_line(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
        format!("$ llvm-readelf -g foo.o{CLEAN}$ "),
        format!("COMDAT groups of foo.o\n======\n```{CLEAN}```\n"),
        format!("{sections}{CLEAN}{sections}"),
        CLEAN.replace("   [    5]", "# Relocations belong here.\n   [    5]"),
        CLEAN.replace("   [    5]", "llvm-readelf: warning: 'foo.o': odd\n   [    5]"),
        with_checks("# CHECK"),
        with_checks("; CHECK-ELF"),
        with_checks("X86_64"),
        with_checks("# x86"),
        format!("Note: see [1] below\n{}", each_line(|line| format!("; Linux: {line}"))),
        format!("# COM: CHECK: COMDAT group section [ 1]\nCOMDAT\n{CLEAN}"),
        format!("// RUN: llvm-readelf -g %t | FileCheck %s\n{}", with_checks("  // CHECK")),
        with_checks("# CHECK") + "# CHECK-NOT: COMDAT group section [ 1]\n",
    ];
    for form in forms {
        assert_eq!(read(&form).map(|dump| dump.to_string()).as_deref(), Ok(CLEAN), "{form}");
    }
    let utf16: Vec<_> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16).unwrap().to_string(), CLEAN);
}

#[test]
fn a_signature_may_hold_anything() {
    for signature in
        ["operator[] (int)", " é 名 ", "] contains 9 sections:", "it's [0]", "A: b", ""]
    {
        let text = CLEAN.replace("[foo]", &format!("[{signature}]"));
        assert_eq!(read(&text).unwrap().to_string(), text);
    }
}

#[test]
fn a_dump_cut_anywhere_never_equals_the_whole() {
    let whole = read(CLEAN).unwrap();
    for length in 0..CLEAN.trim_end().len() {
        let Ok(cut) = read(&CLEAN[..length]) else { continue };
        assert!(!Diff::new(&cut, &whole, Options::default()).is_empty(), "{length}");
        // Only a cut in or after a group's last member cannot be told from a shorter dump.
        let last_line = CLEAN[..length].trim_end().lines().last().unwrap();
        let is_last =
            ["   17]", "   18]", "   11]", "   13]"].iter().any(|index| last_line.contains(index));
        assert!(is_last, "{last_line}");
    }
}

#[test]
fn damage_is_refused_with_its_line() {
    let cases = [
        (
            CLEAN.replace("   [    5]   .rela.text.foo\n", ""),
            ":2: group `foo` counts 3 sections, but the dump is cut off after 2",
        ),
        (
            CLEAN.replace("[foo] contains 3", "[foo] contains 2"),
            ":6: group `foo` counts 2 sections, but more follow",
        ),
        (
            CLEAN.replace("[foo] contains 3", "[foo] contains 4000000000"),
            ":2: group `foo` counts 4000000000",
        ),
        (
            CLEAN.replace("[foo2] contains 3 sections:", "[foo2"),
            ":8: this group heading is cut off",
        ),
        (
            CLEAN.split_once("sections:").unwrap().1.to_owned(),
            ":2: the heading of this group is missing",
        ),
        (
            CLEAN.split_once("Name").unwrap().1.to_owned(),
            ":2: the heading of this group is missing",
        ),
        (
            format!("{CLEAN}   [   14]   a b\n"),
            ":21: group `.pseudo_probe_desc_foo2` counts 1 sections, but more follow",
        ),
        (format!("{CLEAN}\nCOMDAT group\n$ \n"), ":22: this group heading is cut off"),
        (
            format!("{CLEAN}# CHECK: COMDAT {{{{.*}}}} [bar] contains 1 sections:\n"),
            ":21: this group heading is cut off or malformed",
        ),
        (format!("File: a.o{CLEAN}File: b.o\n"), ":21: the dump is cut off after this title"),
        (
            format!("{CLEAN}There are no section groups in this file."),
            ":21: the dump both lists groups and",
        ),
        (
            with_checks("# CHECK").replace("[    4]", "[{{.*}}]"),
            ":4: expected a member, such as `[4] .text.foo`; write FileCheck patterns out",
        ),
        (
            with_checks("# CHECK").replace("[    3]", "[[[#]]]"),
            ":2: this group heading is cut off or malformed: COMDAT group section [[[#]]] `.group' \
             [foo] contains 3 sections:; write FileCheck",
        ),
        (
            String::new(),
            ": not an ELF file, an archive, a spec or a dump from `readelf -g`: it is empty",
        ),
        ("int main() {}\n".to_owned(), ": not an ELF file, an archive, a spec or a dump"),
    ];
    for (text, message) in cases {
        assert_contains(&read(&text).unwrap_err(), &format!("x.groups{message}"));
    }
}

#[test]
fn a_small_dump_cannot_ask_for_a_huge_report() {
    let heading =
        format!("group section [1] `.group' [{}] contains 1000 sections:\n", "x".repeat(100_000));
    assert_contains(
        &read(heading + &"[2] a\n".repeat(1000)).unwrap_err(),
        "over 32 times the file's size",
    );
}

fn blessed(old: &str, new: &str) -> Result<Option<String>, String> {
    let text = bless("x.groups".as_ref(), old.as_bytes(), &read(new).unwrap());
    text.map(|text| text.map(|text| String::from_utf8(text).unwrap()))
        .map_err(|error| error.to_string())
}

#[test]
fn blessing_changes_only_the_dump() {
    let new = CLEAN.replace("foo2", "bar");
    let forms: [fn(&str) -> String; 3] = [
        str::to_owned,
        |dump| dump.replace('\n', "\r\n"),
        |dump| format!("$ llvm-readelf -g foo.o\n{dump}\nChecked in review.\n"),
    ];
    for form in forms {
        assert_eq!(blessed(&form(CLEAN), &new), Ok(Some(form(&new))));
        assert_eq!(blessed(&form(&new), &new), Ok(None));
    }
    assert_eq!(blessed("", &new), Ok(Some(new.clone())));
    assert_eq!(blessed(&CLEAN[..100], &new), Ok(Some(new)));
}

#[test]
fn blessing_keeps_a_filecheck_test_working() {
    let one = "COMDAT group section [3] `.group' [f] contains 1 sections:\n[4] .text.f";
    let expected = "; RUN: true
; CHECK-ELF:      COMDAT group section [    3] `.group' [f] contains 1 sections:
; CHECK-ELF-NEXT:    [Index]    Name
; CHECK-ELF-NEXT:    [    4]   .text.f
ret
";
    let old =
        format!("; RUN: true\n{}ret\n", with_checks("; CHECK-ELF").split_once('\n').unwrap().1);
    assert_eq!(blessed(&old, one).unwrap().unwrap(), expected);
}

#[test]
fn blessing_refuses_to_lose_text() {
    let new = CLEAN.replace("foo2", "bar");
    let cases = [
        ("Notes\n".to_owned(), "only a dump can be blessed"),
        (CLEAN.replace("   [    5]", "# Why.\n   [    5]"), ":5: blessing would lose this line"),
        (
            with_checks("# ONE") + &with_checks("# TWO"),
            ":22: blessing would lose this second FileCheck prefix",
        ),
    ];
    for (old, message) in cases {
        assert_contains(&blessed(&old, &new).unwrap_err(), message);
    }
}

#[test]
fn archive_members_of_one_name_are_matched_by_their_groups() {
    let [one, other] =
        [CLEAN, &CLEAN.replace("foo", "bar")].map(|dump| format!("File: a(m.o){dump}"));
    let [expected, actual] = [one.clone() + &other, other + &one].map(|text| read(text).unwrap());
    assert_eq!(Diff::new(&expected, &actual, Options::default()).to_string(), "");
}
