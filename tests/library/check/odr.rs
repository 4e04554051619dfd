//! Copies of a variable or vtable that disagree.

use probelf::check::{Checker, Level, Rule};

use super::{check, object, sentences};
use crate::support::archive_of;

fn variable(target: &str, name: &str, size: u32, more: &str) -> String {
    format!(
        "target = '{target}'\n[[item]]\nkind = 'data'\nname = '{name}'\ncomdat = true\nsize = {size}\n{more}\n"
    )
}

/// A vtable whose slots hold these functions. An empty name leaves its slot empty.
fn vtable((target, kind, width): (&str, &str, usize), slots: [&str; 2]) -> String {
    let slot = |(at, name): (usize, &&str)| {
        format!("{{ offset = {}, type = '{kind}', symbol = '{name}' }},", at * width)
    };
    let slots = String::from_iter(slots.iter().enumerate().filter(|it| !it.1.is_empty()).map(slot));
    variable(target, "_ZTV1A", 2 * width as u32, &format!("relocations = [{slots}]"))
}

#[test]
fn a_size_is_reported_once_whichever_copy_wins() {
    let [small, large] = [4, 8].map(|size| variable("x86_64", "table", size, ""));
    assert_eq!(sentences(&[&large, &small]), ["1.o: symbol `table` has 4 bytes, but 8 in 0.o"]);
    assert_eq!(
        sentences(&[&small, &small, &large, &large]),
        ["2.o: symbol `table` has 8 bytes, but 4 in 0.o (and 1 more like it)"]
    );
    assert_eq!(check(&[&small, &large])[0].level, Level::Error);
}

#[test]
fn only_shared_variables_with_a_copy_in_a_comdat_group_are_compared() {
    for (name, more) in [("__llvm_profile_filename", ""), ("table", "binding = 'local'")] {
        let specs = [4, 8].map(|size| variable("x86_64", name, size, more));
        assert_eq!(check(&[&specs[0], &specs[1]]), [], "{name} {more}");
    }
    let loose = [4, 8].map(|size| {
        variable("x86_64", "table", size, "").replace("comdat = true", "binding = 'weak'")
    });
    assert_eq!(check(&[&loose[0], &loose[1]]), []);
    assert_eq!(
        check(&[&loose[0], &variable("x86_64", "table", 8, "")])[0].rule,
        Rule::OdrViolation
    );
}

#[test]
fn a_slot_is_compared_with_the_first_copy_that_fills_it() {
    for target in [("x86_64", "R_X86_64_64", 8), ("i686", "R_386_32", 4), ("s390x", "R_390_64", 8)]
    {
        let copies = [["_ZN1AD1Ev", ""], ["_ZN1BD2Ev", "_ZN1A1fEv"], ["", "_ZN1A1gEv"]];
        let [first, second, third] = copies.map(|slots| vtable(target, slots));
        assert_eq!(check(&[&first, &second]), []);
        let problem = format!("holds `_ZN1A1gEv` at offset {}, but `_ZN1A1fEv` in 1.o", target.2);
        assert_eq!(
            sentences(&[&first, &second, &third]),
            [format!("2.o: symbol `_ZTV1A` {problem}")]
        );
    }
}

#[test]
fn a_copy_that_is_not_loaded_gives_a_warning_and_hides_no_error() {
    let [small, large, other] =
        [4, 8, 16].map(|size| object(&variable("x86_64", "table", size, "")));
    let (archive, second) = (archive_of("large.o", &large), archive_of("other.o", &other));
    for (files, level, file) in [
        (&[&small, &archive][..], Level::Warning, "1(large.o)"),
        (&[&archive, &small, &other], Level::Error, "2"),
        (&[&archive, &second], Level::Error, "1(other.o)"),
    ] {
        let mut checker = Checker::new();
        for (position, bytes) in files.iter().enumerate() {
            checker.add(position.to_string().as_ref(), bytes).unwrap();
        }
        let found =
            Vec::from_iter(checker.finish().into_iter().map(|it| (it.rule, it.level, it.file)));
        assert_eq!(found, [(Rule::OdrViolation, level, file.to_owned())]);
    }
}
