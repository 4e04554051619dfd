//! Code that is not where its file was mapped: moved by its process, or a kernel's.

use probelf::probes::Probes;

use super::perf::RECORD;
use super::{CLANG, build, function, profile, recipes};
use crate::support::synthetic::perf_data::PerfData;
use crate::support::{Sandbox, assert_contains};

#[test]
#[ignore = "needs clang and perf; run `cargo xtask test`"]
fn samples_count_in_and_around_a_page_that_is_protected_or_moved() {
    for kind in ["-pie", "-no-pie"] {
        let sandbox = build("moving.c", kind);
        sandbox.run("objcopy --only-keep-debug program program.debug");
        for way in ["protect", "anonymous", "memfd"] {
            sandbox.run(&format!("{RECORD} -o data ./program {way}"));
            let expected = profile(&sandbox, "program data");
            for worker in ["low", "middle", "high"] {
                assert!(function(&expected, worker).total() > 0, "{way}: {worker}");
            }
            assert_eq!(profile(&sandbox, "program.debug data"), expected);
            for recipe in recipes().into_iter().chain(["perf script -i data".into()]) {
                sandbox.write("script", sandbox.run(&recipe));
                assert_eq!(profile(&sandbox, "program script"), expected, "{way}: {recipe}");
            }
        }
    }
}

#[test]
#[ignore = "needs clang and lld; run `cargo xtask test`"]
fn a_kernel_is_found_wherever_it_was_placed_at_boot() {
    const KERNEL: &str = "[kernel.kallsyms]";
    let sandbox = Sandbox::new();
    let source =
        "int _text(void) { return 1; } int _stext(void) { return 2; } int tick(void) { return 3; }";
    sandbox.write("kernel.c", source);
    sandbox.run(&format!("{CLANG} -falign-functions=4096 -fno-pic -mcmodel=kernel -c kernel.c"));
    sandbox.run("ld.lld --build-id -e tick -Ttext=0xffffffff81000000 kernel.o -o vmlinux");
    let image = sandbox.read("vmlinux");
    let addresses = Vec::from_iter(Probes::decode(&image).unwrap().iter().map(|it| it.address()));
    let [text, stext, tick] = addresses[..] else { panic!("{addresses:x?}") };
    sandbox.write("linked", format!("{tick:x}\n").repeat(2));
    let expected = profile(&sandbox, "vmlinux linked");

    for (symbol, linked, shift) in
        [("_text", text, 0), ("_text", text, 0x1000), ("_stext", stext, 0x1e0_0000)]
    {
        let (start, at, name) = (linked + shift, tick + shift, format!("{KERNEL}{symbol}"));
        let mut run = PerfData::default();
        run.map([u64::MAX, 0], [start, 0x3000, start], &name).map(
            [7, 1],
            [0x7000, 0x1000, 0],
            "/absent/sh",
        );
        run.sample([7, 2], at, &[]).sample([0, 3], at, &[]);
        sandbox.write("data", run.as_file());
        let map = format!("PERF_RECORD_MMAP -1/0: [{start:#x}(0x3000) @ {start:#x}]: x {name}\n");
        sandbox.write("mapped", map + &format!("7 {at:x}\n").repeat(2));
        sandbox.write("named", format!("sh 7 1.5: {at:x} tick+0x0 ({KERNEL})\n").repeat(2));
        for recording in ["data", "mapped", "named"] {
            assert_eq!(profile(&sandbox, &format!("vmlinux {recording}")), expected, "{recording}");
        }

        run.build_ids.push((KERNEL.into(), [1; 20]));
        sandbox.write("data", run.as_file());
        assert_contains(&sandbox.refused("probelf profile vmlinux data -o out"), "another build");
    }
}
