//! Finds the programs to measure. docs/performance.md says what a folder of them looks like.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::translate;
use crate::tools::{self, Tool};

pub struct Program {
    pub name: String,
    pub clif: PathBuf,
    /// The C and the assembly that it is linked with.
    pub main: Option<PathBuf>,
    pub assembly: Option<PathBuf>,
    /// What clang is given to compile the C that the CLIF and the assembly were made from.
    pub c_source: Vec<OsString>,
    pub training_input: PathBuf,
    pub measuring_input: PathBuf,
}

impl Program {
    pub fn title(&self) -> String {
        let is_same = self.training_input == self.measuring_input;
        format!("{}{}", self.name, if is_same { ", on its training input" } else { "" })
    }
}

/// The programs of xtask/programs, translated into the shell's directory.
pub fn own(shell: &Shell) -> Result<Vec<Program>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs");
    let translated = |name: &str| {
        let path = |extension| folder.join(name).with_extension(extension);
        let source =
            shell.read_file(folder.join("common.words"))? + &shell.read_file(path("words"))?;
        let clif = shell.current_dir().join(format!("{name}.clif"));
        shell.write_file(&clif, translate::to_clif(&source).context(format!("{name}.words"))?)?;
        Ok(Program {
            name: name.to_owned(),
            clif,
            main: Some(folder.join("main.c")),
            assembly: None,
            c_source: Vec::new(),
            training_input: path("train"),
            measuring_input: path("test"),
        })
    };
    ["interpreter", "query", "compressor"].into_iter().map(translated).collect()
}

/// The programs in `folder`. Compressed files are unpacked into the shell's directory.
pub fn in_folder(shell: &Shell, folder: &Path) -> Result<Vec<Program>> {
    let paths = shell.read_dir(folder)?;
    let files = BTreeSet::from_iter(paths.iter().filter_map(|path| path.file_name()?.to_str()));
    let names =
        files.iter().filter_map(|it| it.strip_suffix(".clif").or(it.strip_suffix(".clif.xz")));

    let source = |file: String| {
        let packed = folder.join(format!("{file}.xz"));
        if files.contains(&*file) || !packed.exists() {
            return anyhow::Ok(files.get(&*file).map(|file| folder.join(file)));
        }
        tools::ensure(shell, &[Tool::Program("xz", "xz-utils")])?;
        let unpacked = cmd!(shell, "xz --decompress --stdout {packed}").quiet().output()?.stdout;
        shell.write_file(&file, unpacked)?;
        Ok(Some(shell.current_dir().join(file)))
    };
    let input = |name: &str, role: &str| {
        let (start, whole) = (format!("{name}-{role}."), format!("{name}.{role}"));
        let file = files.iter().find(|file| file.starts_with(&start) || **file == whole);
        file.map(|file| folder.join(file)).ok_or(format!("{name} has no {start}* or {whole}"))
    };

    let mut programs = Vec::new();
    for name in BTreeSet::from_iter(names) {
        let training_input = input(name, "train");
        let Ok(training_input) =
            training_input.inspect_err(|it| println!("{it}, and is skipped.\n"))
        else {
            continue;
        };
        let measuring_input = input(name, "test").unwrap_or_else(|missing| {
            println!("{missing}, and is measured on its training input.\n");
            training_input.clone()
        });
        programs.push(Program {
            name: name.to_owned(),
            clif: source(format!("{name}.clif"))?.context(format!("cannot read {name}.clif.xz"))?,
            main: source(format!("{name}-main.c"))?,
            assembly: source(format!("{name}.s"))?,
            c_source: match source(format!("{name}.c"))? {
                Some(file) => vec![file.into()],
                None if files.contains(name) => c_in_folder(shell, &folder.join(name))?,
                None => Vec::new(),
            },
            training_input,
            measuring_input,
        });
    }
    ensure!(!programs.is_empty(), "{} has no NAME.clif with a training input", folder.display());
    Ok(programs)
}

/// The C files in `folder`, and the options in its `compile_flags.txt`.
fn c_in_folder(shell: &Shell, folder: &Path) -> Result<Vec<OsString>> {
    let files = if folder.is_dir() { shell.read_dir(folder)? } else { Vec::new() };
    let arguments = files.into_iter().filter_map(|path| match path.extension()?.to_str()? {
        "c" => Some(path.into()),
        _ if path.ends_with("compile_flags.txt") => {
            Some(OsString::from_iter(["@".as_ref(), path.as_os_str()]))
        }
        _ => None,
    });
    Ok(arguments.collect())
}
