//! Small specs that ask for much memory, output or time.
#![cfg(target_os = "linux")]

use crate::files::limited;
use crate::support::{Outcome, Sandbox, assert_contains};

fn joined(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

fn emit(spec: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", spec);
    limited(&sandbox, "ulimit -v 1048576", "emit a.toml -o out.a")
}

#[track_caller]
fn assert_refused(spec: &str, expected: &str) {
    let outcome = emit(spec);
    assert_eq!(outcome.code, Some(2), "{}", outcome.stderr);
    assert_contains(&outcome.stderr, expected);
}

const X86: &str = "target = 'x86_64'\n";
const AIX: &str = "target = 'powerpc64-ibm-aix'\n";

#[test]
fn objects_share_their_limits() {
    let objects =
        |count, keys: &str| joined(count, |at| format!("[[object]]\nname = 'o{at}'\n{keys}"));
    let too_many = "{},".repeat(probelf::limits::OBJECTS + 1);
    assert_refused(&format!("{X86}object = [{too_many}]"), "past the limit of 262144 objects");

    let zeros = "item = [{ kind = 'section', name = 's', size = 100_000_000 }]\n";
    assert_refused(
        &format!("{X86}{}", objects(50, zeros)),
        "object[2]: the objects so far are past",
    );

    let long = "u".repeat(1 << 20);
    let inherited = format!("{X86}unit-name = '{long}'\n{}", objects(2000, ""));
    assert_refused(&inherited, "bytes of repeated unit names and inherited keys");
}

#[test]
fn a_long_name_is_not_repeated_without_end() {
    let long = "n".repeat(1 << 20);
    let function = |at| {
        let keys = "binding = 'local'\ncode = 'c3'\ncfg-hash = 1\ncounters = 1";
        format!("[[item]]\nkind = 'function'\nname = 'f{at}'\n{keys}\n")
    };
    let file = format!("[[item]]\nkind = 'symbol'\ntype = 'file'\nname = '{long}'\n");
    assert_refused(
        &format!("{X86}{file}{}", joined(2000, function)),
        "bytes of repeated unit names",
    );

    let loads = joined(2000, |at| {
        format!("{{ offset = {}, type = 'R_TOCU', symbol = 'x', addend = {at} }},", 4 * at + 2)
    });
    let symbol = format!("[[item]]\nkind = 'symbol'\nid = 'x'\nname = '{long}'\n");
    let code = "[[item]]\nkind = 'function'\nname = 'f'\ncode = [{ zeros = 8000 }]\n";
    assert_refused(&format!("{AIX}{symbol}{code}relocations = [{loads}]"), "names of TOC entries");

    let sharing = joined(2000, |at| {
        format!("{{ kind = 'symbol', name = 's{at}', value = 1, override.st-name = 40 }},")
    });
    let items = format!("item = [{{ kind = 'symbol', name = '{long}' }}, {sharing}]");
    assert_refused(&format!("{X86}[[object]]\nname = 'a'\n{items}"), "index is past the limit");
}

/// Each would take hours if the long part were read again for each of the many.
#[test]
fn a_long_part_is_not_read_for_each_of_many() {
    let (long, many) = ("n".repeat(4 << 20), 20_000);
    let probes = "{ index = 1, offset = 0, inlined-at = ['g:1'] },".repeat(many);
    let calls = "{ call = 'x' },".repeat(many);
    let objects = joined(many, |at| format!("[[object]]\nname = 'o{at}'\n"));
    for spec in [
        format!(
            "{X86}require-descriptors = false\n[[item]]\nkind = 'function'\nname = '{long}'\n\
             code = 'c3'\nprobes = [{probes}]"
        ),
        format!(
            "{AIX}item = [{{ kind = 'symbol', id = 'x', name = '{long}' }}, \
             {{ kind = 'function', name = 'f', code = [{calls}] }}]"
        ),
        format!("{X86}address-significant = [ # {long}\n{{ symbol = 'f' }}]\n{objects}"),
    ] {
        let outcome = emit(&spec);
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    }
    let unknown = |count| joined(count, |at| format!("[object.k{at}]\n# {}\n", &long[..10_000]));
    assert_refused(&format!("{X86}{objects}{}", unknown(500)), "unknown key `k0`");
    assert_refused(&format!("{X86}{objects}{}", unknown(600)), "over 512 keys");
}

#[test]
fn running_out_of_memory_is_an_error() {
    let sandbox = Sandbox::new();
    let item = "item = [{ kind = 'data', name = 'd', bytes = ['01', { zeros = 134_000_000 }] }]";
    sandbox.write("a.toml", format!("{X86}{item}"));
    for line in ["emit a.toml -o a.o", "diff a.groups a.toml --bless"] {
        let outcome = limited(&sandbox, "ulimit -v 200000", line);
        assert_eq!(outcome.code, Some(2), "{}", outcome.stderr);
        assert_contains(&outcome.stderr, "error: a.toml: out of memory");
    }
}
