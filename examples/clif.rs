//! A small compiler from Cranelift's text format to an ELF object with pseudo probes.

use std::collections::HashMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, panic};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cranelift_reader::{IsaSpec, ParseOptions, SourceMap, TestFile};
use probelf::cranelift::codegen::CodegenError;
use probelf::cranelift::codegen::ir::{self, ExternalName, GlobalValueData, UserExternalName};
use probelf::cranelift::codegen::isa::{self, OwnedTargetIsa};
use probelf::cranelift::codegen::settings::{self, Configurable};
use probelf::cranelift::codegen::{Context, verify_function};
use probelf::cranelift::module::{
    FuncId, FuncOrDataId, Linkage, Module, ModuleError, default_libcall_names,
};
use probelf::cranelift::optimize::{OptimizingModule, Pass, Settings, Summary, Treatment};
use probelf::cranelift::{ObjectBuilder, ObjectModule};
use probelf::dwarf::{Position, SourceUnit};
use probelf::profile::Profile;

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
    /// Let the linker or loader replace this function with another definition
    #[arg(long, value_name = "NAME")]
    preemptible: Vec<String>,
    /// Optimize by this profile: text, or a .profraw file
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Count every block; link with `clang -fprofile-instr-generate`
    #[arg(long)]
    counters: bool,
    /// Write no pseudo probes
    #[arg(long)]
    no_probes: bool,
    /// Write DWARF line tables with inlined frames; a source location `@N`, in hex, is line N
    #[arg(long)]
    lines: bool,
    /// Compile on this many threads; the object is the same with any number
    #[arg(long, value_name = "N", default_value_t = Settings::default().threads)]
    threads: NonZeroUsize,
    /// Print what the optimizer did
    #[arg(long)]
    summary: bool,
    /// Let inlining grow the code by this much
    #[arg(long, value_name = "PERCENT", default_value_t = Settings::default().growth_percent)]
    growth: u32,
    /// Optimize without a profile, by guessing
    #[arg(long)]
    guess: bool,
    /// Leave out this pass
    #[arg(long, value_name = "PASS", value_parser = pass_parser())]
    without: Vec<Pass>,
    /// Do not inline this function
    #[arg(long, value_name = "NAME")]
    never_inline: Vec<String>,
    /// Inline this function wherever that is safe
    #[arg(long, value_name = "NAME")]
    always_inline: Vec<String>,
    /// Compile this function as it is, and do not inline it
    #[arg(long, value_name = "NAME")]
    leave_alone: Vec<String>,
    /// Print this function after each pass
    #[arg(long, value_name = "NAME")]
    dump: Vec<String>,
}

fn pass_parser() -> impl TypedValueParser<Value = Pass> {
    let named = |name: String| Pass::ALL.iter().copied().find(|pass| pass.name() == name);
    PossibleValuesParser::new(Pass::ALL.iter().map(|pass| pass.name()))
        .try_map(move |name| named(name).ok_or("no such pass"))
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
    let object = compile(text.trim_start_matches('\u{feff}'), profile, args)?;
    write(&args.output, &object).with_context(|| format!("cannot write {output}"))
}

/// A failed write leaves the old file. A device or a pipe has none, and must not be replaced.
fn write(path: &Path, object: &[u8]) -> io::Result<()> {
    if path.exists() && !path.is_file() {
        return fs::write(path, object);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().make_in(folder, |name| fs::File::create_new(name))?;
    file.write_all(object)?;
    Ok(file.persist(&path).map(drop)?)
}

/// A path as text that cannot break a line or drive a terminal.
fn shown(path: &Path) -> String {
    path.to_string_lossy().escape_debug().to_string()
}

fn read_profile(path: &Path) -> Result<Profile> {
    let text = fs::read(path).with_context(|| format!("cannot read {}", shown(path)))?;
    Profile::parse(text).with_context(|| shown(path))
}

fn compile(text: &str, profile: Option<Profile>, args: &Args) -> Result<Vec<u8>> {
    let input = shown(&args.input);
    let options = ParseOptions { unwind_info: true, ..ParseOptions::default() };
    let file =
        guarded(|| cranelift_reader::parse_test(text, options)).context(input.clone())?.map_err(
            |it| anyhow!("{input}: line {}: {}", it.location.line_number.max(1), it.message),
        )?;
    let isa = choose_isa(&file, text).context(input.clone())?;
    let name = args.input.as_os_str().as_encoded_bytes();
    let mut builder = ObjectBuilder::new(isa, name, default_libcall_names())
        .map_err(|error| anyhow!("{input}: {error}"))?;
    builder.counters(args.counters).probes(!args.no_probes);
    let mut settings = Settings::default();
    settings.guess_counts = args.guess || profile.is_some();
    settings.reorder_functions = true;
    settings.threads = args.threads;
    settings.growth_percent = args.growth;
    settings.skipped.clone_from(&args.without);
    let mut module = OptimizingModule::new(ObjectModule::new(builder)).with_settings(settings);
    if let Some(profile) = profile {
        module = module.with_profile(profile);
    }

    let (mut functions, mut headings) = (Vec::new(), HashMap::new());
    let lines = Vec::from_iter(text.lines().take_while(|_| args.lines));
    for (mut function, details) in file.functions {
        let place = format!("{input}: line {}: {}", details.location.line_number, function.name);
        let id =
            declare(&mut module, &function, args).map_err(|error| anyhow!("{place}: {error}"))?;
        headings.insert(id, details.location.line_number as u32);
        if args.lines {
            recover_locations(&mut function, &details.map, &lines);
        }
        functions.push((id, function, place));
    }
    if args.lines {
        let (path, mut unit) = (args.input.clone(), SourceUnit::new(&args.input));
        unit.directory = env::current_dir().unwrap_or_default();
        module.set_source_lines(unit, move |id, location| {
            let line = location.map_or(headings[&id], |it| it.bits() & !RECOVERED);
            Some(Position::new(&path, line, 0))
        })?;
    }
    apply_options(&mut module, args)?;

    let mut places = HashMap::new();
    for (id, mut function, place) in functions {
        // The module verifies each function on its threads, unless the file turns that off.
        let verify = !module.isa().flags().enable_verifier();
        let define = || {
            fill_gaps(&mut function);
            if verify {
                verify_function(&function, module.isa())
                    .map_err(|it| explain(CodegenError::from(it).into()))?;
            }
            link_names(&mut module, &mut function).map_err(|error| anyhow!("{error}"))?;
            module.define_function(id, &mut Context::for_function(function)).map_err(explain)
        };
        guarded(define).flatten().context(place.clone())?;
        places.insert(id, place);
    }
    let finish =
        || module.finish().map_err(|it| explain(it.cause).context(places[&it.function].clone()));
    let (module, summary) = guarded(finish)??;
    report(&summary, args);
    module.finish().emit().map_err(|error| anyhow!("{input}: {error}"))
}

/// The bit that is added to a location which Cranelift could not store as it was.
const RECOVERED: u32 = 1 << 31;

/// Cranelift drops a location that is one less than the function's first, so we read those again.
fn recover_locations(function: &mut ir::Function, map: &SourceMap, lines: &[&str]) {
    let lost = function.params.base_srcloc().bits().wrapping_sub(1);
    let written = |inst: ir::Inst| {
        let line = lines.get(map.location(inst.into())?.line_number.checked_sub(1)?)?;
        u32::from_str_radix(line.split_whitespace().next()?.strip_prefix('@')?, 16).ok()
    };
    let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
    for inst in Vec::from_iter(insts.filter(|&inst| written(inst) == Some(lost))) {
        function.set_srcloc(inst, ir::SourceLoc::new(lost | RECOVERED));
    }
}

/// Applies the options that name functions. The module has not yet imported any.
fn apply_options(module: &mut OptimizingModule<ObjectModule>, args: &Args) -> Result<()> {
    let find = |module: &ObjectModule, option: &str, names: &[String]| {
        let find = |name: &String| {
            let name = name.strip_prefix('%').unwrap_or(name);
            match module.get_name(name) {
                Some(FuncOrDataId::Func(id)) => Ok((id, name.to_owned())),
                _ => bail!(
                    "--{option}: {} does not define %{}",
                    shown(&args.input),
                    name.escape_debug()
                ),
            }
        };
        names.iter().map(find).collect::<Result<Vec<_>>>()
    };
    for (id, name) in find(module, "comdat", &args.comdat)? {
        module.set_function_comdat(id, &name)?;
    }
    find(module, "preemptible", &args.preemptible)?;
    find(module, "dump", &args.dump)?.into_iter().for_each(|(id, _)| module.dump_passes(id));
    let mut treated = HashMap::new();
    for (option, names, treatment) in [
        ("never-inline", &args.never_inline, Treatment::NeverInline),
        ("always-inline", &args.always_inline, Treatment::AlwaysInline),
        ("leave-alone", &args.leave_alone, Treatment::LeaveAlone),
    ] {
        for (id, name) in find(module, option, names)? {
            if let Some(other) = treated.insert(id, option).filter(|&other| other != option) {
                bail!("%{} is given to both --{other} and --{option}", name.escape_debug());
            }
            module.set_treatment(id, treatment);
        }
    }
    Ok(())
}

fn explain(error: ModuleError) -> anyhow::Error {
    match error {
        ModuleError::Compilation(CodegenError::Verifier(errors)) => {
            anyhow!("{}", errors.to_string().trim_matches(['-', ' ', '\n']))
        }
        ModuleError::Backend(error) => error,
        other => anyhow!("{other}"),
    }
}

fn report(summary: &Summary, args: &Args) {
    let input = shown(&args.input);
    for stale in &summary.stale {
        eprintln!("warning: {input}: {stale}; its counts are not used");
    }
    for name in &summary.namesakes {
        eprintln!(
            "warning: {input}: the counts of {} include another unit's of the same name",
            name.escape_debug()
        );
    }
    if let Some(path) =
        args.profile.as_deref().filter(|_| summary.profiled == 0 && summary.stale.is_empty())
    {
        eprintln!("warning: {} has no counts for any function of {input}", shown(path));
    }
    summary.snapshots.iter().for_each(|snapshot| eprintln!("{snapshot}"));
    if args.summary {
        eprintln!("{summary}");
    }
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

fn declare(module: &mut ObjectModule, function: &ir::Function, args: &Args) -> Result<FuncId> {
    let name = symbol(&function.name)?;
    let is_preemptible =
        args.preemptible.iter().any(|it| it.strip_prefix('%').unwrap_or(it) == name);
    let linkage = if is_preemptible { Linkage::Preemptible } else { Linkage::Export };
    Ok(module.declare_function(&name, linkage, &function.signature)?)
}

/// For each `fn` or `gv` number that a function skips, the reader makes up an invalid entry without
/// a name. Nothing uses those, so any valid entry will do.
fn fill_gaps(function: &mut ir::Function) {
    let (gap, filler) = (ExternalName::testcase(""), ExternalName::LibCall(ir::LibCall::Memcpy));
    let dfg = &mut function.stencil.dfg;
    for callee in dfg.ext_funcs.values_mut().filter(|it| it.name == gap) {
        callee.signature = dfg.signatures.push(ir::Signature::new(isa::CallConv::SystemV));
        callee.name = filler.clone();
    }
    for global in function.global_values.values_mut() {
        if let GlobalValueData::Symbol { name, .. } = global
            && *name == gap
        {
            *name = filler.clone();
        }
    }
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
            Some(id) if linkage_of(module, id) == Linkage::Import => id,
            _ => FuncOrDataId::Func(module.declare_function(&name, Linkage::Import, signature)?),
        };
        function.dfg.ext_funcs[reference].name = user_name(function, id);
        let colocated = &mut function.dfg.ext_funcs[reference].colocated;
        *colocated = is_colocated(module, id, *colocated);
    }
    for global in function.global_values.keys() {
        let mut value = function.global_values[global].clone();
        if let GlobalValueData::Symbol { name: target, tls, colocated, .. } = &mut value
            && !matches!(target, ExternalName::LibCall(_))
        {
            let name = symbol(target.display(Some(&function.params)))?;
            let id = match module.get_name(&name) {
                Some(id @ FuncOrDataId::Func(_)) => id,
                _ => FuncOrDataId::Data(module.declare_data(&name, Linkage::Import, true, *tls)?),
            };
            *target = user_name(function, id);
            *colocated = *colocated && is_colocated(module, id, true);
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

fn linkage_of(module: &ObjectModule, id: FuncOrDataId) -> Linkage {
    let FuncOrDataId::Func(id) = id else { return Linkage::Import };
    module.declarations().get_function_decl(id).linkage
}

/// Whether code may reach `id` directly. Only of an import does the file know more than we do.
fn is_colocated(module: &ObjectModule, id: FuncOrDataId, as_written: bool) -> bool {
    let linkage = linkage_of(module, id);
    if linkage == Linkage::Import { as_written } else { linkage.is_final() }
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
