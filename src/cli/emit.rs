//! `probelf emit`: builds the objects that a spec describes.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use probelf::ProbeNaming;
use probelf::spec::{Format, NamedObject, Spec};

use super::escape::shown;
use super::files::{self, Input};
use super::{archive, batch, memory};

/// Write the objects that a spec describes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  probelf emit foo.toml -o foo.o
  probelf emit link.toml --target aarch64 -o objects/")]
pub struct Args {
    /// The spec, in TOML or JSON
    spec: PathBuf,
    /// Where to write the object. Several go into this folder, or into an archive if it ends in .a
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write only the object of this name
    #[arg(long, value_name = "NAME")]
    object: Option<String>,
    /// An architecture or triple, whatever the spec says
    #[arg(long)]
    target: Option<String>,
    /// What grouped probe sections are called, whatever the spec says
    #[arg(long, value_name = "NAMING")]
    probe_naming: Option<Naming>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Naming {
    /// .pseudo_probe
    Unique,
    /// .pseudo_probe.SIGNATURE
    Suffixed,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (input, output) = (Input::open(&args.spec)?, &*args.output);
    input.check_is_not(output)?;
    memory::blame(&input);
    let mut spec = Spec::new(&input, Format::of_file(&args.spec, &input)).threads(super::cores());
    spec = args.object.iter().fold(spec, |spec, name| spec.object(name));
    spec = args.target.iter().fold(spec, |spec, target| spec.target(target));
    spec = match args.probe_naming {
        Some(Naming::Unique) => spec.probe_naming(ProbeNaming::Unique),
        Some(Naming::Suffixed) => spec.probe_naming(ProbeNaming::Suffixed),
        None => spec,
    };
    // Of several objects only the bytes are kept, which take less room.
    let (mut lone, mut several) = (None, Vec::new());
    let built = spec.build_each(|NamedObject { name, object, .. }| match name {
        Some(name) => several.push((format!("{name}.o"), object.into_bytes())),
        None => lone = Some(object),
    });
    built.map_err(|error| match error.key() {
        "target" if args.target.is_some() => anyhow!("--target: {}", error.message()),
        _ => anyhow!("{input}:{error}"),
    })?;

    let ends_in =
        |ending: &str| output.extension().is_some_and(|it| it == ending) && !output.is_dir();
    if let Some(object) = lone {
        let needs_list = "which needs a spec with an `object` list";
        let is_new_folder =
            !output.exists() && output.to_string_lossy().ends_with(std::path::is_separator);
        ensure!(!is_new_folder, "{input}: {} is a folder, {needs_list}", shown(output));
        files::write(output, |out| object.write(out).map_err(io::Error::from))?;
        if ends_in("a") {
            let name = shown(output);
            super::diagnose(
                "warning",
                format_args!("{name} is an object and not an archive, {needs_list}"),
            );
        }
        return Ok(ExitCode::SUCCESS);
    }

    let objects = several.into_iter().map(|(name, bytes)| Ok((name, bytes?)));
    let objects = objects.collect::<anyhow::Result<Vec<_>>>().with_context(|| input.to_string())?;
    let is_one_file = ends_in("o") || files::is_standard_stream(output);
    match &objects[..] {
        _ if ends_in("a") => files::write(output, |out| archive::write(objects, out))?,
        [(_, only)] if is_one_file || (args.object.is_some() && !output.is_dir()) => {
            files::write(output, |out| out.write_all(only))?
        }
        _ => {
            let count = objects.len();
            let advice = "choose one with --object, or write to a folder or a .a file";
            ensure!(!is_one_file, "{input}: the spec has {count} objects; {advice}");
            objects.iter().try_for_each(|(name, _)| input.check_is_not(&output.join(name)))?;
            batch::write(objects.into_iter().map(|(name, bytes)| (output.join(name), bytes)))?
        }
    }
    Ok(ExitCode::SUCCESS)
}
