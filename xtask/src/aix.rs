//! `cargo xtask aix`: links XCOFF objects with GNU ld for AIX. No package has that linker, so the
//! first run builds it, which takes minutes.

use anyhow::Context;
use xshell::{Shell, cmd};

use crate::test::ON_REQUEST;
use crate::tools::Tool::{File, Program};
use crate::tools::{self, Tool};

const SOURCES: &str = "/usr/src/binutils";
const FOR_BUILDING: &[Tool] = &[
    File(SOURCES, "binutils-source"),
    Program("bison", "bison"),
    Program("flex", "flex"),
    Program("gcc", "gcc"),
    Program("make", "make"),
    Program("xz", "xz-utils"),
];

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    if let Some(linker) = tools::missing_own(shell, "PROBELF_AIX_LD", "aix-ld") {
        tools::ensure(shell, FOR_BUILDING)?;
        let mut files = shell.read_dir(SOURCES)?.into_iter();
        let archive = files.find(|path| path.extension().is_some_and(|it| it == "xz"));
        let archive = archive.with_context(|| format!("{SOURCES} has no archive of sources"))?;
        let folder = shell.create_temp_dir()?;
        let _inside = shell.push_dir(folder.path());
        let jobs = std::thread::available_parallelism()?.to_string();
        cmd!(shell, "tar xf {archive} --strip-components=1").run()?;
        cmd!(shell, "./configure --target=powerpc-ibm-aix7.2 --enable-64-bit-bfd --disable-nls --disable-werror CFLAGS=-O0").run()?;
        cmd!(shell, "make -j{jobs} MAKEINFO=true all-ld").run()?;
        cmd!(shell, "install -D ld/ld-new {linker}").run()?;
    }
    Ok(cmd!(shell, "cargo test --test toolchain -- --include-ignored xcoff::{ON_REQUEST}").run()?)
}
