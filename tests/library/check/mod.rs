//! The checker's rules. `tests/programs/broken` has a spec for each that one object can break.

mod odr;
mod resolution;

use probelf::check::{Checker, Finding, Rule};
use probelf::groups::Dump;
use probelf::spec::{Format, Spec};
use probelf::{Function, Group, Object, Section, Target};

use crate::support::{assert_contains, repository};

fn object(spec: &str) -> Vec<u8> {
    Spec::new(spec.as_bytes(), Format::Toml).build().unwrap().to_bytes().unwrap()
}

/// The findings in these specs, as `0.o`, `1.o` and so on.
fn check(specs: &[&str]) -> Vec<Finding> {
    let mut checker = Checker::new();
    for (position, spec) in specs.iter().enumerate() {
        checker.add(format!("{position}.o").as_ref(), &object(spec)).unwrap();
    }
    checker.finish()
}

fn rules(specs: &[&str]) -> Vec<Rule> {
    check(specs).iter().map(|finding| finding.rule).collect()
}

fn sentences(specs: &[&str]) -> Vec<String> {
    check(specs).iter().map(|it| format!("{}: {} {}", it.file, it.culprit, it.problem)).collect()
}

fn broken(rule: Rule) -> String {
    std::fs::read_to_string(repository(&format!("tests/programs/broken/{rule}.toml"))).unwrap()
}

/// A spec of the function `foo`. `keys` are further lines of TOML.
fn foo(keys: &str) -> String {
    format!(
        "target = 'x86_64'\n[[item]]\nkind = 'function'\nname = 'foo'\ncode = '90 c3'\n{keys}\n"
    )
}

const PROBED: &str = "cfg-hash = 1\nprobes = [{ index = 1, offset = 0 }]";

/// These need two objects, a linked file, or what no spec can write.
const WITHOUT_SPEC: [Rule; 15] = [
    Rule::OdrViolation,
    Rule::DiscardedDefinition,
    Rule::DiscardedReference,
    Rule::DuplicateDefinition,
    Rule::SignatureCollision,
    Rule::GroupCopiesDiffer,
    Rule::WeakCountersInCsect,
    Rule::NotExamined,
    Rule::ConflictingCounters,
    Rule::CountersWithoutBias,
    Rule::MisreadCounters,
    Rule::ConflictingCfgHash,
    Rule::WeakDuplicate,
    Rule::StaleProbes,
    Rule::UnmergedProbeSections,
];

fn rules_with_specs() -> impl Iterator<Item = Rule> {
    Rule::ALL.iter().copied().filter(|rule| !WITHOUT_SPEC.contains(rule))
}

#[test]
fn each_broken_spec_breaks_its_rule_alone_on_any_target() {
    for rule in rules_with_specs() {
        let spec = broken(rule);
        assert_eq!(rules(&[&spec]), [rule]);
        if !spec.contains("R_X86_64") && !spec.contains("acbd18db") {
            for target in ["i686", "powerpc64"] {
                assert_eq!(rules(&[&spec.replace("x86_64", target)]), [rule], "{target}");
            }
        }
    }
}

#[test]
fn each_rule_is_documented_with_its_level() {
    let page = include_str!("../../../docs/check.md");
    let (errors, warnings) = page.split_once("## Warnings").unwrap();
    for rule in Rule::ALL {
        let part = if rule.level() == probelf::check::Level::Error { errors } else { warnings };
        assert_contains(part, &format!("| `{rule}` |"));
    }
}

#[test]
fn probes_must_share_their_codes_group_whether_linked_to_it_or_not() {
    let section = "[[item]]\nkind = 'section'\nname = '.pseudo_probe'\nprobes = [{ symbol = 'foo', index = 1, offset = 0 }]";
    for link in ["", "flags = 'o'\nlink = 'foo'"] {
        let with = |code: &str, probes: &str| {
            let link =
                if probes.is_empty() { link.to_owned() } else { link.replace("'o'", "'oG'") };
            rules(&[&foo(&format!("cfg-hash = 1\n{code}\n{section}\n{link}\n{probes}"))])
        };
        for (code, probes) in
            [("comdat = true", ""), ("", "comdat = 'foo'"), ("comdat = true", "comdat = 'bar'")]
        {
            assert_eq!(with(code, probes), [Rule::ProbesOutsideGroup], "{link} {code} {probes}");
        }
        assert_eq!(with("comdat = true", "comdat = 'foo'"), []);
        assert_eq!(with("", ""), []);
    }
}

#[test]
fn a_probe_may_lie_at_its_functions_end_but_not_before_its_start() {
    let spec = broken(Rule::ProbeBeyondFunction);
    assert_eq!(rules(&[&spec.replace("offset = 4", "offset = 3")]), []);
    let before =
        spec.replace(spec.lines().last().unwrap(), "bytes = 'acbd18db4cc2f85c 01 00  01 80 7f'");
    assert_contains(
        &sentences(&[&before])[0],
        "has a probe at offset -1 of `foo`, whose size is 3",
    );
}

#[test]
fn malformed_descriptors_are_found_too() {
    let spec = foo("[[item]]\nkind = 'section'\nname = '.pseudo_probe_desc'\nbytes = '01 02'");
    assert_eq!(rules(&[&spec]), [Rule::MalformedProbes]);
}

#[test]
fn only_loaded_references_to_local_symbols_of_comdat_groups_are_reported() {
    let spec = broken(Rule::ReferenceIntoGroup);
    let harmless = [
        ("\".data\"", "\".eh_frame\""),
        ("\".data\"", "\".gcc_except_table.foo\""),
        ("section = \"foo\"", "symbol = \"foo\""),
        ("comdat = true", "group = true"),
        ("size = 8", "size = 8\ncomdat = \"foo\""),
        (
            "\"data\"\nname = \"pointer\"\nsection = \".data\"",
            "\"section\"\nname = \".debug_info\"",
        ),
    ];
    for (from, to) in harmless {
        assert_eq!(rules(&[&spec.replace(from, to)]), [], "{to}");
    }
    let in_another_group = spec.replace("size = 8", "size = 8\ncomdat = true");
    assert_eq!(rules(&[&in_another_group]), [Rule::ReferenceIntoGroup]);
}

#[test]
fn a_descriptor_may_be_in_any_of_the_files() {
    let bare = broken(Rule::MissingDescriptor);
    let leaf = "target = 'x86_64'\n[[item]]\nkind = 'descriptor'\nname = 'leaf'\ncfg-hash = 1";
    assert_eq!(
        sentences(&[&bare]),
        ["0.o: function `foo` has probes but no descriptor (and 1 more like it)"]
    );
    assert_eq!(
        sentences(&[&foo(PROBED), &bare]),
        ["1.o: function `#7399155579282764986` has probes but no descriptor"]
    );
    assert_eq!(rules(&[&bare, &bare]), [Rule::MissingDescriptor; 2]);
    assert_eq!(rules(&[leaf, &bare, &foo(PROBED)]), []);
}

#[test]
fn a_function_with_several_hashes_is_reported_once() {
    let [one, two, three] = [1, 2, 3].map(|hash| foo(&format!("comdat = true\ncfg-hash = {hash}")));
    assert_eq!(rules(&[&one, &one]), []);
    assert_eq!(
        sentences(&[&one, &two, &three]),
        ["1.o: function `foo` has CFG hash 0x2, but 0x1 in 0.o"]
    );
}

#[test]
fn a_weak_duplicate_is_reported_unless_it_is_grouped_or_an_unprobed_default() {
    let [weak, comdat, plain, strong] =
        ["binding = 'weak'", "comdat = true", "binding = 'weak'\ngroup = true", ""]
            .map(|linkage| foo(&format!("{linkage}\n{PROBED}")));
    assert_eq!(
        sentences(&[&strong, &weak]),
        ["1.o: function `foo` is weak outside a COMDAT group, and also defined in 0.o"]
    );
    for pair in [[&weak, &weak], [&weak, &comdat], [&plain, &plain]] {
        assert_eq!(rules(&pair.map(String::as_str)), [Rule::WeakDuplicate]);
    }
    assert_eq!(rules(&[&weak]), []);
    assert_eq!(rules(&[&comdat, &comdat]), []);
    assert_eq!(rules(&[&foo("binding = 'weak'"), &strong]), []);
}

#[test]
fn counters_are_a_hazard_only_if_weak_and_outside_a_comdat_group() {
    let spec = broken(Rule::WeakCounters);
    let grouped = |key: &str| {
        spec.replace("size = ", &format!("{key} = '__profc_foo'\nsize = "))
            .replace("\"aw\"", "\"awG\"")
    };
    assert_eq!(rules(&[&grouped("group")]), [Rule::WeakCounters]);
    assert_eq!(rules(&[&grouped("comdat")]), []);
    assert_eq!(rules(&[&spec.replace("\"weak\"", "\"local\"")]), []);

    let function_pointer =
        "[[item]]\nkind = 'section'\nname = '__llvm_prf_data'\nflags = 'aw'\nsize = 64
        relocations = [{ offset = 32, type = 'R_X86_64_64', symbol = 'foo' }]";
    assert_eq!(rules(&[&foo(&format!("binding = 'weak'\n{function_pointer}"))]), []);
    for linkage in ["comdat", "private"] {
        let ours = format!(
            "counter-linkage = '{linkage}'\n{}",
            foo("binding = 'weak'\ncfg-hash = 1\ncounters = 2")
        );
        assert_eq!(rules(&[&ours]), []);
    }
}

#[test]
fn a_small_file_cannot_ask_for_unbounded_work() {
    let mut object = Object::new(Target::X86_64);
    let name = object.symbol(&"x".repeat(100_000)).unwrap();
    object.add_function(Function::new(name).code(&[0xc3])).unwrap();
    for _ in 0..1000 {
        let members = vec![probelf::SectionRef::of(name)];
        object
            .add_section(Section::new(".group").group_table(Group::Comdat(name), members))
            .unwrap();
    }
    let (path, bytes) = ("x.o".as_ref(), object.to_bytes().unwrap());
    let refusal = "add up to over 32 times the file's size";
    assert_contains(&Checker::new().add(path, &bytes).unwrap_err().to_string(), refusal);
    assert_contains(&Dump::of_binary(path, &bytes).unwrap_err().to_string(), refusal);
}

/// A spec of `foo`, with a probe section of these trees. Each is the function's one probe.
fn with_trees(probes: &[&str], keys: &str) -> String {
    let trees: String = probes.iter().map(|it| format!("acbd18db4cc2f85c 01 00 {it} ")).collect();
    foo(&format!(
        "cfg-hash = 1\n[[item]]\nkind = 'section'\nname = '.pseudo_probe'\nbytes = '{trees}'\n{keys}"
    ))
}

#[test]
fn records_after_an_absolute_address_are_checked() {
    let absolute = "0100 0000000000000000";
    let to_foo = "relocations = [{ offset = 12, type = 'R_X86_64_64', symbol = 'foo' }]";
    assert_eq!(rules(&[&with_trees(&[absolute, "018001"], to_foo)]), []);
    assert_eq!(rules(&[&with_trees(&[absolute, "018030"], to_foo)]), [Rule::ProbeBeyondFunction]);
    assert_contains(
        &sentences(&[&with_trees(&[absolute, "018030"], "")])[0],
        "at offset 48 of `foo`",
    );
}

#[test]
fn check_passes_only_what_the_decoder_takes_whole() {
    let spec = std::fs::read_to_string(repository("golden/inlining.toml")).unwrap();
    let (good, rng) = (object(&spec), &mut fastrand::Rng::with_seed(1));
    let root = probelf::Guid::of("top").0.to_le_bytes();
    let start = good.windows(8).position(|bytes| bytes == root).unwrap();
    let size = probelf::probes::Probes::decode(&good).unwrap().summary().probe_bytes as usize;
    for _ in 0..2000 {
        let mut bytes = good.clone();
        for _ in 0..rng.u8(1..3) {
            bytes[start + rng.usize(..size)] = rng.u8(..) >> rng.choice([0, 0, 6]).unwrap();
        }
        let mut checker = Checker::new();
        checker.add("a.o".as_ref(), &bytes).unwrap();
        let mut rules = Vec::from_iter(checker.finish().iter().map(|finding| finding.rule));
        rules.retain(|&rule| rule != Rule::MissingDescriptor);
        let decoded = probelf::probes::Probes::decode(&bytes);
        assert_eq!(decoded.is_err(), rules.contains(&Rule::MalformedProbes));
        assert!(!rules.is_empty() || decoded.unwrap().summary().discarded.is_empty());
    }
}
