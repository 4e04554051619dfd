//! Mach-O and COFF: comdats link twice, and what is only for ELF says so.

use probelf::cranelift::codegen::Context;
use probelf::cranelift::codegen::isa::{self, OwnedTargetIsa};
use probelf::cranelift::codegen::settings::{self, Configurable};
use probelf::cranelift::module::{DataDescription, FuncId, Linkage, Module, default_libcall_names};
use probelf::cranelift::{FileFormat, ObjectModule};

use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

pub const OTHER_FORMATS: [&str; 4] = [
    "x86_64-pc-windows-msvc",
    "x86_64-pc-windows-gnu",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
];

pub fn isa_for(triple: &str) -> OwnedTargetIsa {
    let (is_pic, tls) = match triple {
        _ if triple.contains("windows") => ("false", "coff"),
        _ if triple.contains("apple") => ("true", "macho"),
        // Only such code is the same as cranelift-object's.
        _ if triple.contains("s390x") => ("false", "elf_gd"),
        _ => ("true", "elf_gd"),
    };
    let mut flags = settings::builder();
    for (name, value) in [
        ("is_pic", is_pic),
        ("tls_model", tls),
        ("opt_level", "speed"),
        ("preserve_frame_pointers", "true"),
    ] {
        flags.set(name, value).unwrap();
    }
    // This version of cranelift-object does not know which system `darwin` is.
    #[cfg(cranelift = "0.132")]
    let triple = &triple.replace("darwin", "macosx");
    isa::lookup_by_name(triple).unwrap().finish(settings::Flags::new(flags)).unwrap()
}

pub fn module_for(triple: &str) -> ObjectModule {
    ObjectModule::new(builder(isa_for(triple), "unit"))
}

/// Links `objects` with lld and no library, to the file `program`, which starts at `main`.
pub fn link_elsewhere(sandbox: &Sandbox, triple: &str, objects: &str) {
    let apple = |machine| {
        format!("ld64.lld -fatal_warnings -arch {machine} -platform_version macos 12 12 -o program")
    };
    let linker = match triple {
        _ if triple.contains("windows") => {
            "lld-link /WX /entry:main /subsystem:console /debug:dwarf /opt:noref /out:program"
                .to_owned()
        }
        "x86_64-apple-darwin" => apple("x86_64"),
        "aarch64-apple-darwin" => apple("arm64"),
        _ => "ld.lld --fatal-warnings -e main -o program".to_owned(),
    };
    sandbox.run(&format!("{linker} {objects}"));
}

/// Defines a function that calls function `callee` if there is one, and otherwise returns `value`.
pub fn define_simple(module: &mut ObjectModule, id: FuncId, callee: Option<FuncId>, value: u32) {
    let convention = module.isa().default_call_conv();
    let (import, body) = match callee {
        Some(callee) => (
            format!("fn0 = colocated u0:{}() -> i32 {convention}", callee.as_u32()),
            "call fn0()".to_owned(),
        ),
        None => (String::new(), format!("iconst.i32 {value}")),
    };
    define(
        module,
        id,
        parse(&format!(
            "function %f() -> i32 {convention} {{ {import} \n block0: v0 = {body} \n return v0 }}"
        )),
    );
}

pub fn declare_simple(module: &mut ObjectModule, name: &str, linkage: Linkage) -> FuncId {
    let signature = signature(&format!("() -> i32 {}", module.isa().default_call_conv()));
    module.declare_function(name, linkage, &signature).unwrap()
}

#[test]
fn every_kind_of_target_is_accepted_and_knows_its_format() {
    for (triple, format) in [
        ("x86_64-unknown-linux-gnu", FileFormat::Elf),
        ("aarch64-unknown-linux-gnu_ilp32", FileFormat::Elf),
        ("aarch64-linux-android", FileFormat::Elf),
        ("x86_64-unknown-freebsd", FileFormat::Elf),
        ("aarch64-apple-ios", FileFormat::MachO),
        ("aarch64-pc-windows-msvc", FileFormat::Coff),
    ] {
        let module = module_for(triple);
        assert_eq!(module.format(), format);
        let product = module.finish();
        assert_eq!(product.format(), format);
        assert!(!product.emit().unwrap().is_empty());
    }
}

#[test]
#[ignore = "needs lld and llvm-readobj; run `cargo xtask test`"]
fn comdat_items_link_twice_and_the_first_copy_wins() {
    for triple in OTHER_FORMATS {
        let sandbox = Sandbox::new();
        for (own, value) in [("main", 0x1111), ("other", 0x2222)] {
            let mut module = module_for(triple);
            let caller = declare_simple(&mut module, own, Linkage::Export);
            let shared = declare_simple(&mut module, "shared", Linkage::Export);
            let hidden = declare_simple(&mut module, "hidden", Linkage::Hidden);
            let helper = declare_simple(&mut module, "helper", Linkage::Local);
            for (id, signature) in [(shared, "shared"), (helper, "shared"), (hidden, "hidden")] {
                module.set_function_comdat(id, signature).unwrap();
            }
            for (id, callee) in [
                (caller, Some(shared)),
                (shared, Some(helper)),
                (helper, None),
                (hidden, Some(shared)),
            ] {
                define_simple(&mut module, id, callee, value);
            }
            let mut contents = DataDescription::new();
            for (name, is_zero) in [("table", false), ("zeros", true)] {
                contents.clear();
                if is_zero {
                    contents.define_zeroinit(8)
                } else {
                    contents.define([7; 8].into())
                }
                let data = module.declare_data(name, Linkage::Export, is_zero, false).unwrap();
                module.set_data_comdat(data, name).unwrap();
                module.define_data(data, &contents).unwrap();
            }
            sandbox.write(format!("{own}.o"), module.finish().emit().unwrap());
        }
        let is_coff = triple.contains("windows");
        let symbols = sandbox.run("llvm-readobj --symbols main.o");
        assert_eq!(
            symbols.matches(if is_coff { "Selection: Any" } else { "WeakDef" }).count(),
            4,
            "{symbols}"
        );
        assert_eq!(symbols.matches("PrivateExtern").count(), usize::from(!is_coff), "{symbols}");

        link_elsewhere(
            &sandbox,
            triple,
            if is_coff { "main.o other.o" } else { "-dead_strip -u _other main.o other.o" },
        );
        let code = sandbox.run("llvm-objdump -d --no-show-raw-insn program");
        assert!(code.contains("0x1111"), "{triple}: {code}");
        // On COFF, a local item of a group stays.
        assert_eq!(code.contains("0x2222"), is_coff, "{triple}: {code}");
        assert_eq!(code.matches("shared>:").count(), 1, "{triple}: {code}");
    }
}

#[test]
#[ignore = "needs lld and llvm-nm; run `cargo xtask test`"]
fn thread_local_and_used_comdats_link_twice() {
    for triple in OTHER_FORMATS.into_iter().chain(["aarch64-pc-windows-msvc"]) {
        let sandbox = Sandbox::new();
        for own in ["main", "other"] {
            let mut module = module_for(triple);
            let [caller, shared] =
                [own, "shared"].map(|name| declare_simple(&mut module, name, Linkage::Export));
            module.set_function_comdat(shared, "shared").unwrap();
            define_simple(&mut module, caller, Some(shared), 0);
            define_simple(&mut module, shared, None, 0);
            for (name, linkage, tls) in [
                ("per_thread", Linkage::Export, true),
                ("per_thread_zeros", Linkage::Hidden, true),
                ("used", Linkage::Hidden, false),
            ] {
                let mut contents = DataDescription::new();
                match name.ends_with("zeros") {
                    true => contents.define_zeroinit(8),
                    false => contents.define([7; 8].into()),
                }
                contents.used = !tls;
                let data = module.declare_data(name, linkage, true, tls).unwrap();
                module.set_data_comdat(data, name).unwrap();
                module.define_data(data, &contents).unwrap();
            }
            sandbox.write(format!("{own}.o"), module.finish().emit().unwrap());
        }
        // On Mach-O the system's library would define the function that sets up thread-locals.
        let options = match triple.contains("apple") {
            true => "-U __tlv_bootstrap -dead_strip -u _per_thread -u _per_thread_zeros",
            false if triple.ends_with("gnu") => "/debug:symtab",
            false => "/debug:symtab /opt:ref /include:per_thread /include:per_thread_zeros",
        };
        link_elsewhere(&sandbox, triple, &format!("{options} main.o other.o"));
        let symbols = sandbox.run("llvm-nm program");
        for name in ["per_thread", "per_thread_zeros", "used", "shared"] {
            let count = symbols.lines().filter(|line| line.ends_with(name)).count();
            assert_eq!(count, 1, "{triple}: {name} in {symbols}");
        }
    }
}

#[test]
fn what_is_only_for_elf_says_so() {
    for triple in OTHER_FORMATS {
        let says_so = |error: &dyn ToString| {
            assert_contains(&error.to_string(), "only for ELF, and this object is")
        };
        let mut module = module_for(triple);
        let id = declare_simple(&mut module, "main", Linkage::Export);
        define_simple(&mut module, id, None, 0);
        says_so(&module.define_exception_table(id, id, &DataDescription::new()).unwrap_err());
        let mut product = module.finish();
        assert!(product.code_size(id).unwrap() > 0);
        says_so(&product.function_symbol(id).unwrap_err());
        says_so(&product.code_address(0, id, 0).unwrap_err());
        product.object_mut().add_section(&probelf::Section::new(".comment")).unwrap();
        says_so(&product.emit().unwrap_err());

        let mut counting = builder(isa_for(triple), "unit");
        counting.counters(true);
        let mut module = ObjectModule::new(counting);
        let body = parse("function %f() { block0: return }");
        let id = declare(&mut module, Linkage::Export, &body);
        says_so(&module.define_function(id, &mut Context::for_function(body)).unwrap_err());
    }
}

#[test]
fn mistakes_on_which_cranelift_object_panics_are_errors() {
    let mut module = module_for("x86_64-apple-darwin");
    declare_simple(&mut module, "missing", Linkage::Export);
    assert_contains(
        &module.finish().emit().unwrap_err().to_string(),
        "function `missing`: it is declared with Export linkage but never defined",
    );

    let mut module = module_for("x86_64-pc-windows-msvc");
    let data = module.declare_data("empty", Linkage::Local, true, false).unwrap();
    assert_contains(
        &module.define_data(data, &DataDescription::new()).unwrap_err().to_string(),
        "it has no contents",
    );
    let body = parse("function %f() { fn0 = u0:7() \n block0: call fn0() \n return }");
    let id = declare(&mut module, Linkage::Export, &body);
    assert_contains(
        &module.define_function(id, &mut Context::for_function(body)).unwrap_err().to_string(),
        "which is not declared",
    );

    // ELF's way of reaching a thread-local has no relocation in COFF.
    let flags = isa_for("x86_64-unknown-linux-gnu").flags().clone();
    let isa = isa::lookup_by_name("x86_64-pc-windows-msvc").unwrap().finish(flags).unwrap();
    let mut module = ObjectModule::new(
        probelf::cranelift::ObjectBuilder::new(isa, "unit", default_libcall_names()).unwrap(),
    );
    module.declare_data("per_thread", Linkage::Import, true, true).unwrap();
    add(
        &mut module,
        Linkage::Export,
        "function %f() -> i64 { gv0 = symbol tls u1:0 \n block0: v0 = tls_value.i64 gv0 \n return v0 }",
    );
    assert_contains(
        &module.finish().emit().unwrap_err().to_string(),
        "not supported for this file format",
    );
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_mach_o_object_carries_its_build_version() {
    use probelf::cranelift::{ApplePlatform::*, AppleVersion, BuildVersion};
    let sandbox = Sandbox::new();
    let emit = |triple, platform| {
        let mut builder = builder(isa_for(triple), "unit");
        let (minimum, sdk) = (AppleVersion::new(13, 1, 2), AppleVersion::new(14, 5, 0));
        builder.build_version(BuildVersion { platform, minimum, sdk });
        ObjectModule::new(builder).finish().emit().unwrap()
    };
    for (platform, name) in [
        (MacOs, "macos"),
        (Ios, "ios"),
        (TvOs, "tvos"),
        (WatchOs, "watchos"),
        (MacCatalyst, "macCatalyst"),
        (IosSimulator, "iossimulator"),
        (TvOsSimulator, "tvossimulator"),
        (WatchOsSimulator, "watchossimulator"),
        (DriverKit, "driverkit"),
        (VisionOs, "xros"),
        (VisionOsSimulator, "xrsimulator"),
    ] {
        sandbox.write("a.o", emit("aarch64-apple-darwin", platform));
        let commands = sandbox.run("llvm-objdump --macho --private-headers a.o");
        let words = Vec::from_iter(commands.split_whitespace()).join(" ");
        assert_contains(&words, &format!("platform {name} sdk 14.5 minos 13.1.2"));
    }
    for triple in ["x86_64-pc-windows-msvc", "x86_64-unknown-linux-gnu"] {
        assert_eq!(emit(triple, MacOs), module_for(triple).finish().emit().unwrap());
    }
}
