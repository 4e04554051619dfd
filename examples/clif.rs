//! A small compiler from Cranelift's text format to an ELF object with pseudo probes.

#[allow(dead_code, reason = "this example needs only a part")]
#[path = "../src/util/escape.rs"]
mod escape;
#[path = "../src/util/replace.rs"]
mod replace;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, panic};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::Parser;
use cranelift_reader::{IsaSpec, ParseOptions, TestFile};
use probelf::cranelift::codegen::ir::{self, ExternalName, GlobalValueData, UserExternalName};
use probelf::cranelift::codegen::isa::{self, OwnedTargetIsa};
use probelf::cranelift::codegen::settings::{self, Configurable};
use probelf::cranelift::codegen::{Context, verify_function};
use probelf::cranelift::module::{FuncId, FuncOrDataId, Linkage, Module, default_libcall_names};
use probelf::cranelift::{Numbering, ObjectBuilder, ObjectModule};
use probelf::profile::Profile;

use escape::{Escaped, shown};
use replace::replace;

/// Compiles CLIF text to an ELF object with pseudo probes.
///
/// The target is the file's `target`, or else this machine. `%name` is the symbol `name`: exported
/// if the file defines it, imported if not.
#[derive(Parser)]
#[command(name = "clif")]
struct Args {
    /// The CLIF file
    input: PathBuf,
    /// The object to write
    #[arg(short, long)]
    output: PathBuf,
    /// Let a link keep only one copy of this function
    #[arg(long, value_name = "NAME")]
    comdat: Vec<String>,
    /// Move rarely run blocks out of the way, going by this text profile
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Count every block; link with `clang -fprofile-instr-generate`
    #[arg(long)]
    counters: bool,
}

/// Settings that suit a Linux program, for those that the file does not `set`.
const DEFAULTS: [(&str, &str); 4] = [
    ("opt_level", "speed"),
    ("is_pic", "true"),
    ("tls_model", "elf_gd"),
    ("preserve_frame_pointers", "true"),
];

fn main() -> ExitCode {
    let Err(error) = run(&Args::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::from(2)
}

fn run(args: &Args) -> Result<()> {
    let (input, output) = (shown(&args.input), shown(&args.output));
    for source in [&args.input].into_iter().chain(&args.profile) {
        let is_same =
            args.output.is_file() && same_file::is_same_file(source, &args.output).unwrap_or(false);
        ensure!(!is_same, "{output} is both an input and the output");
    }
    let text = fs::read_to_string(&args.input).with_context(|| format!("cannot read {input}"))?;
    let profile = args.profile.as_deref().map(read_profile).transpose()?;
    let object = compile(text.trim_start_matches('\u{feff}'), profile.as_ref(), args)?;
    replace(&args.output, |out| out.write_all(&object))
        .with_context(|| format!("cannot write {output}"))
}

fn read_profile(path: &Path) -> Result<Profile> {
    let text = fs::read(path).with_context(|| format!("cannot read {}", shown(path)))?;
    Profile::parse(text).with_context(|| shown(path).to_string())
}

fn compile(text: &str, profile: Option<&Profile>, args: &Args) -> Result<Vec<u8>> {
    let input = shown(&args.input).to_string();
    let options = ParseOptions { unwind_info: true, ..ParseOptions::default() };
    let file =
        guarded(|| cranelift_reader::parse_test(text, options)).context(input.clone())?.map_err(
            |it| anyhow!("{input}: line {}: {}", it.location.line_number.max(1), it.message),
        )?;
    let isa = choose_isa(&file, text).context(input.clone())?;
    let name = args.input.as_os_str().as_encoded_bytes();
    let mut builder = ObjectBuilder::new(isa, name, default_libcall_names())
        .map_err(|error| anyhow!("{input}: {error}"))?;
    builder.counters(args.counters);
    let mut module = ObjectModule::new(builder);

    let mut functions = Vec::new();
    for (function, details) in file.functions {
        let place = format!("{input}: line {}: {}", details.location.line_number, function.name);
        let id = declare(&mut module, &function).map_err(|error| anyhow!("{place}: {error}"))?;
        functions.push((id, function, place));
    }
    for name in &args.comdat {
        let name = name.strip_prefix('%').unwrap_or(name);
        let Some(FuncOrDataId::Func(id)) = module.get_name(name) else {
            bail!("--comdat: {input} does not define %{}", Escaped(name));
        };
        module.set_function_comdat(id, name)?;
    }

    let mut is_profile_used = false;
    for (id, mut function, place) in functions {
        guarded(|| verify_function(&function, module.isa())).context(place.clone())?.map_err(
            |errors| anyhow!("{place}: {}", errors.to_string().trim_matches(['-', ' ', '\n'])),
        )?;
        link_names(&mut module, &mut function).map_err(|error| anyhow!("{place}: {error}"))?;
        if let Some(profile) = profile {
            let numbering = Numbering::of(&function);
            let counts = module.counts(id, &numbering, profile);
            is_profile_used |= !matches!(counts, Ok(None));
            match counts {
                Ok(Some(counts)) => _ = counts.mark_cold_blocks(&mut function),
                Ok(None) => {}
                Err(stale) => eprintln!("warning: {input}: {stale}; its counts are not used"),
            }
        }
        let mut context = Context::for_function(function);
        let define = || module.define_function(id, &mut context).map_err(|it| anyhow!("{it}"));
        guarded(define).flatten().context(place)?;
    }
    if let Some(path) = args.profile.as_deref().filter(|_| !is_profile_used) {
        eprintln!("warning: {} has no counts for any function of {input}", shown(path));
    }
    module.finish().emit().map_err(|error| anyhow!("{input}: {error}"))
}

fn choose_isa(file: &TestFile, text: &str) -> Result<OwnedTargetIsa> {
    let (machine, given) = match &file.isa_spec {
        // The reader passes over a target that Cranelift was built without.
        IsaSpec::None(_)
            if text.lines().any(|line| line.split_whitespace().next() == Some("target")) =>
        {
            bail!("its `target` is not one that this compiler supports")
        }
        IsaSpec::None(flags) => (cranelift_native::builder().map_err(anyhow::Error::msg)?, flags),
        IsaSpec::Some(targets) => match targets.as_slice() {
            [target] => (isa::Builder::from_target_isa(&**target), target.flags()),
            _ => bail!("it has {} `target` lines, but an object is for one", targets.len()),
        },
    };
    let mut flags = settings::builder();
    for flag in given.iter() {
        flags.set(flag.name, &flag.value_string())?;
    }
    let set_lines = text.lines().filter_map(|line| line.trim_start().strip_prefix("set"));
    let set = Vec::from_iter(set_lines.flat_map(|line| line.split([' ', '\t', '='])));
    for (name, value) in DEFAULTS.into_iter().filter(|(name, _)| !set.contains(name)) {
        flags.set(name, value)?;
    }
    Ok(machine.finish(settings::Flags::new(flags))?)
}

fn declare(module: &mut ObjectModule, function: &ir::Function) -> Result<FuncId> {
    let name = symbol(&function.name)?;
    Ok(module.declare_function(&name, Linkage::Export, &function.signature)?)
}

/// Replaces each `%name` with the module's own kind of name, importing what is not defined.
fn link_names(module: &mut ObjectModule, function: &mut ir::Function) -> Result<()> {
    for reference in function.dfg.ext_funcs.keys() {
        let callee = &function.dfg.ext_funcs[reference];
        if let ExternalName::LibCall(_) = callee.name {
            continue;
        }
        let name = symbol(callee.name.display(Some(&function.params)))?;
        let signature = &function.dfg.signatures[callee.signature];
        let id = match module.get_name(&name) {
            // An import such as `printf` may be called with several signatures.
            Some(id) if !is_defined_here(module, id) => id,
            _ => FuncOrDataId::Func(module.declare_function(&name, Linkage::Import, signature)?),
        };
        function.dfg.ext_funcs[reference].name = user_name(function, id);
        function.dfg.ext_funcs[reference].colocated |= is_defined_here(module, id);
    }
    for global in function.global_values.keys() {
        let mut value = function.global_values[global].clone();
        if let GlobalValueData::Symbol { name: target, tls, .. } = &mut value {
            let name = symbol(target.display(Some(&function.params)))?;
            let id = match module.get_name(&name) {
                Some(id @ FuncOrDataId::Func(_)) => id,
                _ => FuncOrDataId::Data(module.declare_data(&name, Linkage::Import, true, *tls)?),
            };
            *target = user_name(function, id);
            function.global_values[global] = value;
        }
    }
    Ok(())
}

fn symbol(name: impl ToString) -> Result<String> {
    let name = name.to_string();
    let symbol = name.strip_prefix('%').map(str::to_owned);
    symbol.with_context(|| format!("{name} names no symbol; write it as %name"))
}

fn is_defined_here(module: &ObjectModule, id: FuncOrDataId) -> bool {
    let FuncOrDataId::Func(id) = id else { return false };
    module.declarations().get_function_decl(id).linkage.is_definable()
}

fn user_name(function: &mut ir::Function, id: FuncOrDataId) -> ExternalName {
    ExternalName::user(function.declare_imported_user_function(match id {
        FuncOrDataId::Func(id) => UserExternalName::new(0, id.as_u32()),
        FuncOrDataId::Data(id) => UserExternalName::new(1, id.as_u32()),
    }))
}

/// Cranelift expects its input from a compiler, and panics on some that a person can type.
fn guarded<T>(work: impl FnOnce() -> T) -> Result<T> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let result = panic::catch_unwind(panic::AssertUnwindSafe(work));
    panic::set_hook(hook);
    result.map_err(|panic| {
        let why = panic.downcast_ref::<String>().map(String::as_str);
        let why = why.or(panic.downcast_ref().copied()).unwrap_or("no reason given");
        anyhow!("Cranelift cannot compile this: {why}")
    })
}
