//! Makes modules, and links, runs and profiles what they write.

use std::process::Command;

use probelf::cranelift::codegen::isa::{self, OwnedTargetIsa};
use probelf::cranelift::codegen::settings::{self, Configurable};
use probelf::cranelift::codegen::{Context, ir};
use probelf::cranelift::module::{DataDescription, FuncId, Linkage, Module, default_libcall_names};
use probelf::cranelift::{ObjectBuilder, ObjectModule};
use probelf::profile::Profile;

use crate::support::{Sandbox, repository, succeed};

pub const HOST: &str = "x86_64";
pub const ARCHITECTURES: [&str; 4] = [HOST, "aarch64", "riscv64", "s390x"];
pub const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];

/// An optimizing ISA for position-independent code, unless `settings` say otherwise.
pub fn isa(architecture: &str, settings: &[(&str, &str)]) -> OwnedTargetIsa {
    let usual = [
        ("opt_level", "speed"),
        ("is_pic", "true"),
        ("tls_model", "elf_gd"),
        ("preserve_frame_pointers", "true"),
    ];
    let mut machine = isa::lookup_by_name(&format!("{architecture}-unknown-linux-gnu")).unwrap();
    let mut flags = settings::builder();
    for (name, value) in usual.iter().chain(settings) {
        flags.set(name, value).or_else(|_| machine.set(name, value)).unwrap();
    }
    machine.finish(settings::Flags::new(flags)).unwrap()
}

pub fn builder(isa: OwnedTargetIsa, unit: &str) -> ObjectBuilder {
    ObjectBuilder::new(isa, unit, default_libcall_names()).unwrap()
}

pub fn host_module(unit: &str) -> ObjectModule {
    ObjectModule::new(builder(isa(HOST, &[]), unit))
}

/// The module that ours stands in for.
pub fn reference_module(isa: OwnedTargetIsa, unit: &str) -> cranelift_object::ObjectModule {
    let builder = cranelift_object::ObjectBuilder::new(isa, unit, default_libcall_names());
    cranelift_object::ObjectModule::new(builder.unwrap())
}

/// One function, in which `u0:N` is the module's function N and `u1:N` its data object N.
#[track_caller]
pub fn parse(clif: &str) -> ir::Function {
    cranelift_reader::parse_functions(clif).unwrap_or_else(|it| panic!("{it}\n{clif}")).remove(0)
}

/// The signature written as in CLIF, such as `(i64) -> i64`.
pub fn signature(clif: &str) -> ir::Signature {
    parse(&format!("function %f{clif} {{}}")).signature.clone()
}

/// Declares a function under its `%name`.
pub fn declare(module: &mut impl Module, linkage: Linkage, function: &ir::Function) -> FuncId {
    let name = function.name.to_string();
    module.declare_function(&name[1..], linkage, &function.signature).unwrap()
}

pub fn import(module: &mut impl Module, name: &str, clif_signature: &str) -> FuncId {
    module.declare_function(name, Linkage::Import, &signature(clif_signature)).unwrap()
}

#[track_caller]
pub fn define(module: &mut impl Module, id: FuncId, function: ir::Function) -> Context {
    let mut context = Context::for_function(function);
    module.define_function(id, &mut context).unwrap();
    context
}

#[track_caller]
pub fn add(module: &mut impl Module, linkage: Linkage, clif: &str) -> FuncId {
    let function = parse(clif);
    let id = declare(module, linkage, &function);
    define(module, id, function);
    id
}

/// Puts data in a custom section. On Mach-O the name is `SEGMENT,SECTION`.
pub fn set_section(data: &mut DataDescription, name: &str) {
    let _parts = name.split_once(',').unwrap_or(("", name));
    #[cfg(any(cranelift = "0.130", cranelift = "0.131"))]
    data.set_segment_section(_parts.0, _parts.1);
    #[cfg(any(cranelift = "0.132", cranelift = "0.133", cranelift = "0.134"))]
    data.set_segment_section(_parts.0, _parts.1, 0);
    #[cfg(not(any(
        cranelift = "0.130",
        cranelift = "0.131",
        cranelift = "0.132",
        cranelift = "0.133",
        cranelift = "0.134"
    )))]
    data.set_custom_section(name);
}

/// Links with the architecture's GNU compiler `driver`, to the file `program`.
pub fn link(sandbox: &Sandbox, architecture: &str, driver: &str, arguments: &str) {
    let warnings = "-Wl,--fatal-warnings";
    sandbox.run(&format!("{architecture}-linux-gnu-{driver} {warnings} {arguments} -o program"));
}

/// Links on this machine with a clang `driver`, to the file `program`.
pub fn link_with(sandbox: &Sandbox, linker: &str, driver: &str, arguments: &str) {
    let options = format!("-fuse-ld={linker} -Wl,--fatal-warnings");
    sandbox.run(&format!("{driver} {options} {arguments} -o program"));
}

/// The command that emulates a program, once its name is appended.
pub fn emulator(architecture: &str) -> String {
    format!("qemu-{architecture} -L /usr/{architecture}-linux-gnu")
}

/// Runs `program`, and returns what it prints.
pub fn run(sandbox: &Sandbox, architecture: &str) -> String {
    let emulator = if architecture == HOST { String::new() } else { emulator(architecture) };
    sandbox.run(&format!("{emulator} ./program"))
}

/// Cargo, in the repository.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments.split(' ')).current_dir(repository(""));
    command
}

/// Runs `program` under callgrind, writes llvm-profgen's input to `counts`, and returns what the
/// program prints.
pub fn count_instructions(sandbox: &Sandbox) -> String {
    let options = "--tool=callgrind --dump-instr=yes --collect-jumps=yes";
    let printed = sandbox.run(&format!("valgrind {options} --callgrind-out-file=trace ./program"));
    sandbox.write("counts", succeed(cargo("xtask callgrind").arg(sandbox.path("trace"))));
    printed
}

/// What llvm-profgen makes of `counts`.
pub fn sample_profile(sandbox: &Sandbox) -> Profile {
    let options = "--unsymbolized-profile=counts --use-offset=0 --format=text --output=-";
    Profile::parse(sandbox.run(&format!("llvm-profgen --binary=program {options}"))).unwrap()
}
