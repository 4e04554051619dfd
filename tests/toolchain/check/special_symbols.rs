//! Symbols and sections that linkers treat specially, which the seeded sets do not draw.

use serde_json::Value;

use crate::support::Sandbox;

const LINKERS: [(&str, &str); 4] =
    [("lld", "ld.lld"), ("bfd", "ld.bfd"), ("gold", "ld.gold"), ("mold", "mold")];

const SHORT: &str = r#".section .text.k,"axG",@progbits,k,comdat; .weak k; k: ret"#;

/// Links one object for each source, in both orders, and returns how many of the links failed.
/// `check` must name exactly the linkers that fail.
#[track_caller]
fn failed_links(start: &str, sources: [&str; 2]) -> usize {
    let sandbox = Sandbox::new();
    let start = format!(".globl _start; _start: {start}");
    for (name, source) in [("start", &*start), ("a", sources[0]), ("b", sources[1])] {
        sandbox.write(format!("{name}.s"), format!("{source}\n"));
        sandbox.run(&format!("as {name}.s -o {name}.o"));
    }
    let mut failed = 0;
    for files in ["start.o a.o b.o", "start.o b.o a.o"] {
        let report = sandbox.attempt(&format!("probelf check --json {files}")).stdout;
        let report: Value = serde_json::from_str(&report).unwrap();
        let errors = report["findings"].as_array().unwrap().iter();
        let errors = errors.filter(|finding| finding["level"] == "error");
        let named: Vec<_> = errors.flat_map(|it| it["linkers"].as_array().unwrap()).collect();
        for (name, command) in LINKERS {
            let link = sandbox.attempt(&format!("{command} {files} -o program"));
            let is_named = named.iter().any(|it| *it == name);
            assert_eq!(
                is_named,
                link.code != Some(0),
                "{name} {files} {sources:?}: {link:?} {report}"
            );
            failed += usize::from(is_named);
        }
    }
    failed
}

fn variable(signature: &str, flags: &str, attributes: &str) -> String {
    format!(r#".section .v.k,"awG{flags}",@progbits,{signature},comdat; {attributes}; k: .long 1"#)
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn a_default_version_defines_the_plain_name() {
    let renamed = format!("{SHORT}; .globl new; new: ret; .symver new, extra@@V1");
    assert_eq!(failed_links("call extra", [SHORT, &renamed]), 4);
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn unique_symbols_clash_unless_their_groups_are_copies() {
    let unique = |signature| variable(signature, "", ".type k,@gnu_unique_object");
    assert_eq!(failed_links("ret", [&unique("a"), &unique("a")]), 0);
    assert_eq!(failed_links("ret", [&unique("a"), &unique("b")]), 8);
    assert_eq!(failed_links("ret", [&unique("a"), &variable("b", "", ".globl k")]), 8);
    assert_eq!(failed_links("ret", [&unique("a"), &variable("b", "", ".weak k")]), 0);
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn the_bounds_of_a_section_go_with_its_last_copy() {
    let listed = format!(r#"{SHORT}; .section list,"aG",@progbits,k,comdat; .long 1"#);
    let also_outside = format!(r#"{listed}; .section list,"a",@progbits; .long 2"#);
    for bound in ["__start_list", "__stop_list"] {
        let start = format!("lea {bound}(%rip), %rax");
        assert_eq!(failed_links(&start, [SHORT, &listed]), 4);
        assert_eq!(failed_links(&start, [SHORT, &also_outside]), 0);
        assert_eq!(failed_links(&format!(".weak {bound}; .quad {bound}"), [SHORT, &listed]), 0);
    }
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn a_variable_must_be_thread_local_in_all_copies_or_in_none() {
    let local = variable("k", "T", ".weak k; .type k,@tls_object");
    assert_eq!(failed_links("ret", [&local, &local]), 0);
    for (attributes, failures) in [(".weak k; .type k,@object", 5), (".weak k", 4)] {
        assert_eq!(failed_links("ret", [&local, &variable("k", "", attributes)]), failures);
    }
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn only_the_gnu_linkers_take_a_link_once_section_for_a_copy_of_a_group() {
    let grouped = |signature: &str, name: &str| {
        format!(
            r#".section .text.f,"axG",@progbits,{signature},comdat; .globl {name}; {name}: ret"#
        )
    };
    let once =
        |name| format!(r#".section .gnu.linkonce.t.{name},"ax"; .globl {name}; {name}: ret"#);
    assert_eq!(failed_links("call k", [&grouped("k", "k"), &once("k")]), 4);
    assert_eq!(failed_links("call k", [&grouped("other", "k"), &once("k")]), 8);
    let thunk = "__x86.get_pc_thunk.bx";
    assert_eq!(failed_links("ret", [&grouped(thunk, thunk), &once(thunk)]), 0);
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn lld_minds_exception_handlers_in_a_discarded_copy() {
    let table = format!(r#"{SHORT}; .Lpad: ret; .section .gcc_except_table,"a"; .long .Lpad - ."#);
    assert_eq!(failed_links("call k", [SHORT, &table]), 1);
}
