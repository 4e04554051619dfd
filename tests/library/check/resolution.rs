//! What the checker makes of the order of a link. `tests/toolchain/check/seeded` holds the same
//! predictions to real linkers.

use probelf::check::{Checker, Level, Linker, Rule};

use super::{broken, check, foo, object, rules, sentences};
use crate::support::{archive_of, assert_contains};

const EXTRA: &str = "[[item]]\nkind = 'function'\nname = 'extra'\ncomdat = 'foo'\ncode = 'c3'";

fn caller(callee: &str) -> String {
    format!(
        "target = 'x86_64'\n[[item]]\nkind = 'function'\nname = 'main'\ncode = 'e9 00000000'
        relocations = [{{ offset = 1, type = 'R_X86_64_PLT32', symbol = '{callee}', addend = -4 }}]"
    )
}

/// Two copies of the group `foo`, of which the second also defines `extra`.
fn copies() -> [String; 2] {
    [foo("comdat = true"), foo(&format!("comdat = true\n{EXTRA}"))]
}

/// The findings for these specs. One that starts with a line break is put in an archive.
fn levels(specs: &[&str]) -> Vec<(Rule, Level)> {
    let mut checker = Checker::new();
    for spec in specs {
        let bytes = object(spec);
        let bytes = if spec.starts_with('\n') { archive_of("member.o", &bytes) } else { bytes };
        checker.add("file".as_ref(), &bytes).unwrap();
    }
    checker.finish().iter().map(|finding| (finding.rule, finding.level)).collect()
}

#[test]
fn a_missing_symbol_is_an_error_in_this_order_and_a_warning_in_another() {
    let ([short, long], main) = (copies(), caller("extra"));
    assert_eq!(
        sentences(&[&main, &short, &long]),
        [
            "2.o: symbol `extra` is defined in group [3] `foo`, which loses to the copy in 1.o; that \
          copy lacks it, and 0.o needs it"
        ]
    );
    assert_eq!(check(&[&main, &short, &long])[0].linkers, Linker::ALL);
    assert_eq!(rules(&[&main, &long, &short]), [Rule::GroupCopiesDiffer]);
    assert_contains(&sentences(&[&short, &long])[0], "and so is left out of the link");
    assert_eq!(rules(&[&long, &short]), []);
    assert_eq!(rules(&[&main, &long, &long]), []);
}

#[test]
fn a_reference_into_a_group_is_an_error_once_its_copy_loses() {
    let (referring, plain) = (broken(Rule::ReferenceIntoGroup), foo("comdat = true"));
    assert_eq!(rules(&[&referring, &plain]), [Rule::ReferenceIntoGroup]);
    assert_eq!(rules(&[&plain, &referring]), [Rule::DiscardedReference]);
    let unwound = broken(Rule::UnwindEntryBySymbol);
    assert_eq!(rules(&[&plain, &unwound]), [Rule::DuplicateUnwindEntry]);
}

#[test]
fn strong_symbols_must_be_in_copies_of_one_group() {
    let [ours, theirs, none] = ["comdat = true", "comdat = 'bar'", ""]
        .map(|group| foo(&format!("binding = 'global'\n{group}")));
    assert_eq!(rules(&[&ours, &ours]), []);
    assert_eq!(rules(&[&ours, &theirs]), [Rule::DuplicateDefinition]);
    assert_eq!(rules(&[&none, &ours]), [Rule::DuplicateDefinition]);
    let weak_then_strong = check(&[&caller("foo"), &foo("comdat = true"), &ours]);
    assert_eq!(weak_then_strong[0].rule, Rule::DiscardedDefinition);
    assert_eq!(weak_then_strong[0].linkers, [Linker::Lld]);
}

#[test]
fn an_archives_member_counts_only_if_the_link_needs_it() {
    let [short, long] = copies();
    let (member, empty) = (format!("\n{long}"), format!("\n{}", broken(Rule::EmptyGroup)));
    let error = (Rule::DiscardedDefinition, Level::Error);
    assert_eq!(levels(&[&caller("extra"), &short, &member]), [error]);
    assert_eq!(levels(&[&caller("foo"), &short, &member]), []);
    assert_eq!(levels(&[&short, &empty]), [(Rule::EmptyGroup, Level::Warning)]);
    assert_eq!(levels(&[&empty]), [(Rule::EmptyGroup, Level::Error)]);
}

#[test]
fn an_explanation_shows_the_winner_and_each_difference() {
    let mut checker = Checker::explaining(b"foo");
    assert!(checker.explanation().is_none());
    let [short, long] = copies();
    for (path, spec) in [("a.o", short), ("b.o", long.replace("90 c3", "cc c3"))] {
        checker.add(path.as_ref(), &object(&spec)).unwrap();
    }
    let text = checker.explanation().unwrap().to_string();
    assert_contains(&text, "a.o: COMDAT group [3]\n  wins with lld, GNU ld, gold and mold\n");
    assert_contains(&text, "b.o: COMDAT group [3]\n  loses to group [3] `foo` in a.o with lld");
    assert_contains(&text, "    ~ section `.text.foo` has other contents\n");
    assert_contains(&text, "    + symbol `extra` is only here\n");
}

#[test]
fn names_that_compilers_make_may_have_several_hashes() {
    for (name, expected) in
        [("__cxx_global_var_init.12", 0), ("_GLOBAL__sub_I_a.cpp", 0), ("init", 1)]
    {
        let [one, two] = [1, 2].map(|hash| {
            foo(&format!("binding = 'local'\ncfg-hash = {hash}"))
                .replace("'foo'", &format!("'{name}'"))
        });
        assert_eq!(rules(&[&one, &two]), [Rule::ConflictingCfgHash][..expected], "{name}");
    }
}
