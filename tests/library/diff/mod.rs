//! The terms in which a difference is reported.

mod sorted;

use probelf::diff::{Diff, Options};
use probelf::groups::{Dump, Listing};
use probelf::{Function, Object, Target};

/// The text for groups written as `foo: .text.foo .pseudo_probe; bar: .text.bar`, with `plain`
/// before a signature for a group that is not COMDAT. Sections are numbered from 1, unless written
/// as `7=.text.foo`.
fn text(groups: &str) -> String {
    let (mut text, mut index) = (String::new(), 0);
    let mut numbered = |word: &str| {
        index += 1;
        let (index, name) =
            word.split_once('=').map_or((index, word), |(at, name)| (at.parse().unwrap(), name));
        (index, name.to_owned())
    };
    for group in groups.split("; ") {
        let (kind, group) =
            group.strip_prefix("plain ").map_or(("COMDAT", group), |rest| ("", rest));
        let (signature, members) = group.split_once(':').unwrap();
        let ((at, signature), count) = (numbered(signature), members.split_whitespace().count());
        text += &format!(
            "{kind} group section [{at}] `.group' [{signature}] contains {count} sections:\n"
        );
        for (at, name) in members.split_whitespace().map(&mut numbered) {
            text += &format!("[{at}] {name}\n");
        }
    }
    text
}

fn compare_texts(expected: &str, actual: &str, options: Options) -> Vec<String> {
    let read = |text: &str| Dump::read("x".as_ref(), text.as_bytes()).unwrap();
    let (expected, actual) = (read(expected), read(actual));
    let diff = Diff::new(&expected, &actual, options);
    assert_eq!(diff.is_empty(), diff.to_string().is_empty());
    diff.to_string().lines().map(str::to_owned).collect()
}

fn strictly(expected: &str, actual: &str) -> Vec<String> {
    compare_texts(&text(expected), &text(actual), Options::default())
}

fn loosely(expected: &str, actual: &str) -> Vec<String> {
    compare_texts(&text(expected), &text(actual), Options::default().ignore_indices(true))
}

const TWO: &str = "f: .text.f .pseudo_probe; g: .text.g .pseudo_probe";

#[test]
fn groups_go_missing_and_are_added() {
    assert_eq!(
        loosely(TWO, "f: .text.f .pseudo_probe; h: .text.h .pseudo_probe"),
        [
            "- group missing: [4] `g`, with `.text.g`, `.pseudo_probe`",
            "+ group added: [4] `h`, with `.text.h`, `.pseudo_probe`"
        ]
    );
}

#[test]
fn members_go_missing_and_are_added() {
    assert_eq!(
        loosely(TWO, "f: .text.f; g: .text.g .rela.text.g .pseudo_probe"),
        [
            "- member missing: `.pseudo_probe` from group [1] `f`",
            "+ member added: `.rela.text.g` to group [4] `g`"
        ]
    );
}

#[test]
fn a_member_is_renamed_if_it_keeps_its_family_or_its_index() {
    assert_eq!(
        loosely("f: .text.f .a; g: .b", "g: 5=.c; f: .a .text.hot.f"),
        [
            "~ member renamed: `.text.f` to `.text.hot.f` in group [1] `f`",
            "~ member renamed: `.b` to `.c` in group [4] `g`"
        ]
    );
}

#[test]
fn a_member_moves() {
    assert_eq!(
        loosely(TWO, "f: .text.f; g: .text.g .pseudo_probe .pseudo_probe"),
        ["~ member moved: `.pseudo_probe` from group [1] `f` to group [3] `g`"]
    );
}

#[test]
fn a_group_is_split_and_merged() {
    let whole = "f: .text.f .text.cold .pseudo_probe .pseudo_probe";
    let split = "f: .text.f .pseudo_probe; cold: .text.cold .pseudo_probe";
    assert_eq!(
        loosely(whole, split),
        [
            "~ member moved: `.text.cold` from group [1] `f` to group [4] `cold`",
            "~ member moved: `.pseudo_probe` from group [1] `f` to group [4] `cold`",
            "+ group added: [4] `cold`",
        ]
    );
    assert_eq!(
        loosely(split, whole),
        [
            "- group missing: [4] `cold`",
            "~ member moved: `.text.cold` from group [4] `cold` to group [1] `f`",
            "~ member moved: `.pseudo_probe` from group [4] `cold` to group [1] `f`",
        ]
    );
}

#[test]
fn a_new_groups_probes_are_not_taken_for_those_that_another_lost() {
    assert_eq!(
        loosely(TWO, "f: .text.f; g: .text.g .pseudo_probe; h: .text.h .pseudo_probe"),
        [
            "- member missing: `.pseudo_probe` from group [1] `f`",
            "+ group added: [6] `h`, with `.text.h`, `.pseudo_probe`"
        ]
    );
}

#[test]
fn the_comdat_flag_and_the_group_sections_name_count() {
    assert_eq!(
        strictly("f: .a", "plain f: .a"),
        ["~ COMDAT flag changed: group [1] `f` is no longer COMDAT"]
    );
    assert_eq!(
        strictly("plain f: .a", "f: .a"),
        ["~ COMDAT flag changed: group [1] `f` is now COMDAT"]
    );
    assert_eq!(
        compare_texts(&text("f: .a"), &text("f: .a").replace(".group", "f"), Options::default()),
        ["~ group section renamed: `.group` to `f` for group [1] `f`"]
    );
}

#[test]
fn groups_of_one_signature_are_matched_by_their_members() {
    assert!(loosely("f: .a; plain f: .a; f: .b", "f: .b; plain f: .a; f: .a").is_empty());
    assert_eq!(
        loosely("f: .a; f: .b; f: .c", "f: .a; f: .c"),
        ["- group missing: [3] `f`, with `.b`"]
    );
    assert_eq!(loosely("f: .a; f: .a", "f: .a"), ["- group missing: [3] `f`, with `.a`"]);
    assert_eq!(loosely("f: .a .x; f: .b .y", "f: .b; f: .a").len(), 2);
}

#[test]
fn shifted_indices_are_summed_up() {
    assert_eq!(
        strictly(TWO, &format!("e: .text.e; {TWO}")),
        ["+ group added: [1] `e`, with `.text.e`", "~ index changed: 6 sections"]
    );
    assert_eq!(
        strictly("f: .a", "f: 9=.a"),
        ["~ index changed: `.a` in group [1] `f` from 2 to 9"]
    );
    let swapped = strictly(TWO, "g: .text.g .pseudo_probe; f: .text.f .pseudo_probe");
    assert_eq!(swapped[0], "~ index changed: group `f` from 1 to 4");
    assert_eq!(swapped[5..], ["~ index changed: 1 more"]);
}

#[test]
fn order_counts_unless_indices_are_ignored() {
    let (expected, actual) = ("f: .a .b; g:", "4=g:; 1=f: 3=.b 2=.a");
    assert_eq!(
        strictly(expected, actual),
        [
            "~ order changed: `.b` in group [1] `f` is listed earlier",
            "~ order changed: group `g` is listed earlier"
        ]
    );
    assert!(loosely(expected, actual).is_empty());
}

#[test]
fn only_the_groups_own_signature_is_a_suffix_to_ignore() {
    let suffixed = "f: .text.f .pseudo_probe.f; g: .text.g .pseudo_probe.f";
    assert_eq!(strictly(TWO, suffixed).len(), 2);
    assert_eq!(
        compare_texts(&text(TWO), &text(suffixed), Options::default().ignore_naming(true)),
        ["~ member renamed: `.pseudo_probe` to `.pseudo_probe.f` in group [4] `g`"]
    );
}

#[test]
fn an_archives_members_are_matched_by_name() {
    let archive = |path: &str, members: [(&str, &str); 3]| {
        members.map(|(name, groups)| format!("File: {path}({name})\n{}", text(groups))).concat()
    };
    let expected = archive("old (1)/lib.a", [("a.o", "f:"), ("b(2).o", "g:"), ("c.o", "h:")]);
    let actual = archive("lib.a", [("b(2).o", "g: .x"), ("a.o", "f:"), ("d.o", "h:")]);
    assert_eq!(
        compare_texts(&expected, &actual, Options::default()),
        [
            "- c.o: file missing",
            "+ d.o: file added",
            "+ b(2).o: member added: `.x` to group [1] `g`"
        ]
    );
}

#[test]
fn a_diff_is_empty_exactly_when_the_layouts_are_the_same() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut layout = || -> Vec<(&str, Vec<&str>)> {
        let names = [".text.f", ".text.g", ".pseudo_probe"];
        let mut groups = vec![("", Vec::new()); random.usize(1..4)];
        for (signature, members) in &mut groups {
            *signature = random.choice(["f", "f", "plain f", "g"]).unwrap();
            *members = (0..random.usize(..3)).map(|_| names[random.usize(..3)]).collect();
        }
        groups
    };
    let mut equal = 0;
    for _ in 0..5000 {
        let mut sides = [layout(), layout()];
        let [a, b] = sides.each_ref().map(|groups| {
            let groups = groups
                .iter()
                .map(|(signature, members)| format!("{signature}: {}", members.join(" ")));
            groups.collect::<Vec<_>>().join("; ")
        });
        assert_eq!(strictly(&a, &b).is_empty(), a == b, "{a} | {b}");
        for groups in &mut sides {
            groups.iter_mut().for_each(|group| group.1.sort_unstable());
            groups.sort();
        }
        assert_eq!(loosely(&a, &b).is_empty(), sides[0] == sides[1], "{a} | {b}");
        equal += usize::from(sides[0] == sides[1]);
    }
    assert!(equal > 10);
}

/// Matching by search would not finish.
#[test]
fn many_namesakes_are_matched() {
    const COUNT: usize = 30_000;
    let groups = |member: &str| vec![format!("f: {member}"); COUNT].join("; ");
    assert_eq!(loosely(&groups(".text.a"), &groups(".text.b")).len(), COUNT);
    let members = |name: &str| format!("f: {}", [name, " "].concat().repeat(COUNT));
    assert_eq!(loosely(&members(".text.a"), &members(".text.b")).len(), COUNT);
}

/// Dumps of this size set memory aside while they are read.
#[test]
fn a_large_object_equals_its_listing_until_one_name_changes() {
    let name = |number: u32| format!("{number:0500}");
    let mut object = Object::new(Target::X86_64);
    for number in 0..20_000 {
        let mut function = Function::new(object.symbol(&name(number)).unwrap());
        object.add_function(function.comdat().code(&[0xc3])).unwrap();
    }
    let (bytes, mut listed) = (object.to_bytes().unwrap(), Vec::new());
    Listing::of("a.o".as_ref(), &bytes).unwrap().write(&mut listed).unwrap();
    let listed = String::from_utf8(listed).unwrap();
    let actual = Dump::of_binary("a.o".as_ref(), &bytes).unwrap();
    assert!(actual.to_string() == listed);
    let changes = |text: &str| {
        let expected = Dump::read("a.groups".as_ref(), text.as_bytes()).unwrap();
        Diff::new(&expected, &actual, Options::default()).changes().count()
    };
    assert_eq!(changes(&listed), 0);
    assert_eq!(changes(&listed.replace(&format!(".text.{}", name(19_999)), ".text.other")), 1);
}
