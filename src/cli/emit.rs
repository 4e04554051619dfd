//! `probelf emit`: builds the objects that a spec describes.

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, ObjectReader};
use probelf::spec::{Format, NamedObject, Spec};
use probelf::{Object, ProbeNaming};

use super::escape::shown;
use super::files::{self, Input};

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
    let mut spec = Spec::new(&input, Format::of_file(&args.spec, &input)).threads(super::cores());
    spec = args.object.iter().fold(spec, |spec, name| spec.object(name));
    spec = args.target.iter().fold(spec, |spec, target| spec.target(target));
    spec = match args.probe_naming {
        Some(Naming::Unique) => spec.probe_naming(ProbeNaming::Unique),
        Some(Naming::Suffixed) => spec.probe_naming(ProbeNaming::Suffixed),
        None => spec,
    };
    let objects = spec.build_all().map_err(|error| match error.key() {
        "target" if args.target.is_some() => anyhow!("--target: {}", error.message()),
        _ => anyhow!("{input}:{error}"),
    })?;

    let ends_in =
        |ending: &str| output.extension().is_some_and(|it| it == ending) && !output.is_dir();
    let is_one_file = ends_in("o") || files::is_standard_stream(output);
    match &objects[..] {
        [NamedObject { name: None, object, .. }] => {
            let needs_list = "which needs a spec with an `object` list";
            let is_new_folder =
                !output.exists() && output.to_string_lossy().ends_with(std::path::is_separator);
            ensure!(!is_new_folder, "{input}: {} is a folder, {needs_list}", shown(output));
            write_object(object, output)?;
            if ends_in("a") {
                let name = shown(output);
                super::diagnose(
                    "warning",
                    format_args!("{name} is an object and not an archive, {needs_list}"),
                );
            }
        }
        _ if ends_in("a") => write_archive(objects, output)?,
        [only] if is_one_file || (args.object.is_some() && !output.is_dir()) => {
            write_object(&only.object, output)?
        }
        _ => {
            let count = objects.len();
            let advice = "choose one with --object, or write to a folder or a .a file";
            ensure!(!is_one_file, "{input}: the spec has {count} objects; {advice}");
            write_folder(&objects, output, &input)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn write_object(object: &Object, path: &Path) -> anyhow::Result<()> {
    files::write(path, |out| object.write(out).map_err(io::Error::from))
}

fn file_name(object: &NamedObject) -> String {
    format!("{}.o", object.name.as_deref().unwrap_or_default())
}

fn write_folder(objects: &[NamedObject], folder: &Path, input: &Input) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", shown(folder)))?;
    let paths: Vec<_> = objects.iter().map(|object| folder.join(file_name(object))).collect();
    // No file is replaced unless all of them can be.
    for path in &paths {
        input.check_is_not(path)?;
        files::check_writable(path)?;
    }
    objects.iter().zip(&paths).try_for_each(|(named, path)| write_object(&named.object, path))
}

fn write_archive(objects: Vec<NamedObject>, path: &Path) -> anyhow::Result<()> {
    /// An object that is invalid on purpose is still stored, and gives the index what it can.
    static READER: ObjectReader = ObjectReader {
        get_symbols: |bytes, add| (DEFAULT_OBJECT_READER.get_symbols)(bytes, add).or(Ok(true)),
        ..DEFAULT_OBJECT_READER
    };
    let mut members = Vec::new();
    for named in objects {
        let name = file_name(&named);
        members.push(NewArchiveMember::new(named.object.into_bytes()?, &READER, name));
    }
    files::write(path, |out| {
        let mut archive = Cursor::new(Vec::new());
        ar_archive_writer::write_archive_to_stream(
            &mut archive,
            &members,
            ArchiveKind::Gnu,
            false,
            None,
        )?;
        out.write_all(archive.get_ref())
    })
}
