//! What `diff` needs for a whole project: short reports, filters by name, and libraries.

use crate::support::{Sandbox, assert_contains};

/// A spec's list of comdat functions with probes.
fn items(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    let keys = "kind = 'function', comdat = true, cfg-hash = 1, code = [{ probe = 1 }, 'ret']";
    let items =
        names.into_iter().map(|name| format!("{{ name = '{}', {keys} }},\n", name.as_ref()));
    format!("item = [{}]\n", String::from_iter(items))
}

fn emit(sandbox: &Sandbox, name: &str, functions: impl IntoIterator<Item: AsRef<str>>) {
    sandbox.emit(name, &format!("target = 'x86_64'\n{}", items(functions)));
}

#[test]
fn the_same_change_in_many_groups_is_shown_once_and_hides_no_other() {
    let sandbox = Sandbox::new();
    let names = |count| (0..count).map(|number| format!("f{number}"));
    emit(&sandbox, "old", names(301));
    emit(&sandbox, "new", names(300));
    sandbox.run("probelf emit new.toml --probe-naming suffixed -o new.o");
    let short = sandbox.attempt("probelf diff old.o new.o --ignore-indices");
    let expected = "302 changes; --all lists them all
  300  member renamed: `.pseudo_probe` to `.pseudo_probe.*`
    1  group missing
    1  group missing: `.pseudo_probe_desc_*`

~ member renamed: `.pseudo_probe` to `.pseudo_probe.f0` in group [3] `f0`
~ member renamed: `.pseudo_probe` to `.pseudo_probe.f1` in group [5] `f1`
~ member renamed: `.pseudo_probe` to `.pseudo_probe.f2` in group [7] `f2`
  and 297 more
- group missing: [603] `f300`, with `.text.f300`, `.pseudo_probe`
- group missing: [1205] `.pseudo_probe_desc_f300`, with `.pseudo_probe_desc`\n";
    assert_eq!((short.code, &*short.stdout), (Some(1), expected));
    assert_contains(
        &sandbox.attempt("probelf diff old.o new.o").stdout,
        "  900  index changed\n\n",
    );
    assert_eq!(sandbox.attempt("probelf diff old.o new.o --all").stdout.lines().count(), 1202);
}

#[test]
fn many_different_changes_and_long_names_still_fit_on_a_screen() {
    let sandbox = Sandbox::new();
    for (side, prefix) in [("old", "a"), ("new", "b")] {
        let long = "x".repeat(2000);
        let item =
            |n| format!("{{ kind = 'section', name = '.s.{prefix}{n}', comdat = '{long}{n}' }},");
        sandbox.emit(
            side,
            &format!("target = 'x86_64'\nitem = [{}]", String::from_iter((0..99).map(item))),
        );
    }
    let report = sandbox.attempt("probelf diff old.o new.o").stdout;
    assert!(
        report.starts_with("99 changes; --all lists them all\n  99  member renamed\n"),
        "{report}"
    );
    assert!(report.len() < 1000, "{report}");
}

#[test]
fn a_glob_matches_the_qualified_name_of_what_a_group_is_for() {
    let library = [
        "_ZSt3maxIiERKT_S2_S2_",
        "_ZNKSt6vectorIiSaIiEE4sizeEv",
        "_ZZNSt3Foo3getIiEEivE5local",
        "_ZGVZNSt3Foo3getIiEEivE5local",
        "_ZTVSt9exception",
        "_ZTISt9exception",
        "_ZThn8_NSt3FooD1Ev",
        "_ZTch0_h8_NSt3Foo5cloneEv",
        "DW.ref._ZTISt9exception",
        "_ZNSt6vectorIiSaIiEEC5ERKS0_",
        "_ZNSaIcED5Ev",
        // The demangler does not know constraints.
        "_ZNKSt6ranges5beginIiEEvvQrqXeqfp_fp_E",
        "_ZSt4swapIiEvvQrqXeqfp_fp_E",
        "_ZSteqIiEbvQrqXeqfp_fp_E",
        "_ZN3stdeqIiEEbvQrqXeqfp_fp_E",
        "_ZN3std2io5stdin17h0123456789abcdefE",
    ];
    // These return, take or are instantiated with the library's types.
    let own = [
        "_Z4mineIiESt6vectorIT_SaIS1_EEv",
        "_ZZ4mineIiESt6vectorIT_SaIS1_EEvENKUlvE_clEv",
        "_ZZ4mineIiESt6vectorIT_SaIS1_EEvE5local",
        "_Z4takeSt9exception",
        "_ZN3BoxISt9exceptionEC5Ev",
        "_Z5mine2IiESt9exceptionvQrqXeqfp_fp_E",
        "_ZTV3BoxISt9exceptionE",
        "_ZTIPFSt9exception4MineE",
        "plain",
    ];
    let sandbox = Sandbox::new();
    emit(&sandbox, "none", [""; 0]);
    emit(&sandbox, "all", library.iter().chain(&own));
    emit(&sandbox, "own", own);
    emit(&sandbox, "library", library);
    let diff = |rest: &str| {
        sandbox.attempt(&format!("probelf diff --ignore-indices --all --demangle {rest}")).stdout
    };
    assert_eq!(diff("none.o library.o --ignore std::*"), "");
    assert_eq!(diff("none.o own.o --only std::*"), "");
    assert_eq!(diff("none.o all.o --ignore std::*").lines().count(), 2 * own.len());
    for glob in ["Box<*>::Box()", "mine2*", "take", "take(*)", "plain"] {
        let report =
            sandbox.attempt(&format!("probelf diff none.o all.o --demangle --only {glob}"));
        assert_eq!(report.stdout.lines().count(), 2, "{glob}: {report:?}");
    }
}

#[test]
fn a_spec_of_several_objects_counts_as_its_archive_or_folder() {
    let sandbox = Sandbox::new();
    let spec = |second| {
        format!(
            "target = 'x86_64'\n[[object]]\nname = 'a'\n{}[[object]]\nname = 'b'\n{}",
            items(["f"]),
            items([second])
        )
    };
    sandbox.write("link.toml", spec("g"));
    sandbox.write("changed.toml", spec("h"));
    sandbox.run("probelf emit link.toml -o link.a");
    sandbox.run("probelf emit link.toml -o folder");
    sandbox.run("probelf diff link.groups link.toml --bless");
    for pair in ["link.toml link.a", "link.groups link.a", "link.toml folder"] {
        assert_eq!(sandbox.run(&format!("probelf diff {pair}")), "");
    }
    assert_contains(
        &sandbox.attempt("probelf diff link.a changed.toml").stdout,
        "- b.o: group missing: [3] `g`",
    );
}

#[test]
fn the_hashes_in_a_rust_library_s_member_names_can_be_masked() {
    let sandbox = Sandbox::new();
    for (side, hash) in [("old", "00112233445566ff"), ("new", "ffeeddccbbaa9900")] {
        let object = |unit, function| {
            format!("[[object]]\nname = 'x-{hash}.x.{hash}-cgu.{unit}.rcgu'\n{}", items([function]))
        };
        sandbox
            .write("lib.toml", format!("target = 'x86_64'\n{}{}", object(0, "f"), object(1, "g")));
        sandbox.run(&format!("probelf emit lib.toml -o {side}.a"));
    }
    assert_contains(&sandbox.attempt("probelf diff old.a new.a").stdout, "file missing");
    sandbox.run("probelf diff old.a new.a --ignore-hashes");
    sandbox.run("probelf diff masked.groups old.a --bless --sorted --ignore-hashes");
    let golden = sandbox.read_text("masked.groups");
    assert_contains(&golden, "\nfile x-#.x.#-cgu.1.rcgu.o\n");
    sandbox.run("probelf diff masked.groups new.a --bless --only g");
    assert_eq!(sandbox.read_text("masked.groups"), golden);

    // In a folder, a library's own name has a hash too.
    for (side, hash) in [("old", "00112233445566ff"), ("new", "ffeeddccbbaa9900")] {
        std::fs::create_dir(sandbox.path(side)).unwrap();
        sandbox.write(format!("{side}/libx-{hash}.rlib"), sandbox.read(format!("{side}.a")));
        let blessed = sandbox
            .attempt(&format!("probelf diff expected {side} --bless --sorted --ignore-hashes"));
        assert_eq!((blessed.code, &*blessed.stderr), (Some(0), ""));
        sandbox.run(&format!("probelf diff expected {side}"));
    }

    // A golden that was masked without its members' names still holds.
    sandbox.write("masked.groups", golden.replace('#', "0123456789abcdef"));
    sandbox.run("probelf diff masked.groups new.a");
}
