//! Finds the outside tools that tests and benchmarks need, and installs the missing ones.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

/// Something a Debian package provides.
#[derive(Clone, Copy)]
pub enum Tool {
    /// A program in LLVM 22's folder, and its package.
    Llvm(&'static str, &'static str),
    /// A program on the `PATH`, and its package.
    Program(&'static str, &'static str),
    /// A file, and its package.
    File(&'static str, &'static str),
}

use Tool::{File, Llvm, Program};

pub const LLVM: &[Tool] = &[Llvm("llvm-readelf", "llvm-22"), Llvm("llvm-mc", "llvm-22")];

pub const FOR_TESTS: &[Tool] = &[
    Llvm("llvm-profgen", "llvm-22"),
    Llvm("FileCheck", "llvm-22-tools"),
    Llvm("clang++", "clang-22"),
    Llvm("ld.lld", "lld-22"),
    Program("clang++-14", "clang-14"),
    Program("clang++-16", "clang-16"),
    Program("clang++-19", "clang-19"),
    Llvm("llvm-bolt", "bolt-22"),
    Llvm("../lib/clang/22/lib/linux/libclang_rt.profile-x86_64.a", "libclang-rt-22-dev"),
    File("/usr/lib/llvm-14/lib/clang/14.0.6/lib/linux", "libclang-rt-14-dev"),
    File("/usr/lib/llvm-16/lib/clang/16/lib/linux", "libclang-rt-16-dev"),
    File("/usr/lib/llvm-19/lib/clang/19/lib/linux", "libclang-rt-19-dev"),
    File("/usr/lib32/libc.so", "libc6-dev-i386"),
    File("/usr/lib/gcc/x86_64-linux-gnu/12/32/libgcc.a", "lib32gcc-12-dev"),
    Program("mold", "mold"),
    Program("cmake", "cmake"),
    Program("make", "make"),
    File("/usr/bin/jsonschema", "python3-jsonschema"),
    File("/usr/bin/time", "time"),
    Program("gdb", "gdb"),
    Program("git", "git"),
    Program("groff", "groff-base"),
    Program("g++", "g++"),
    Program("ld.bfd", "binutils"),
    Program("ld.gold", "binutils"),
    Program("qemu-aarch64", "qemu-user"),
    Program("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
    Program("riscv64-linux-gnu-gcc", "gcc-riscv64-linux-gnu"),
    Program("s390x-linux-gnu-gcc", "gcc-s390x-linux-gnu"),
    Program("valgrind", "valgrind"),
    Program("perf", "linux-perf"),
    Program("script", "bsdutils"),
    File("/usr/s390x-linux-gnu/lib/crt1.o", "libc6-dev-s390x-cross"),
    File("/usr/aarch64-linux-gnu/lib/crt1.o", "libc6-dev-arm64-cross"),
    File("/usr/riscv64-linux-gnu/lib/crt1.o", "libc6-dev-riscv64-cross"),
    File("/usr/include/stdio.h", "libc6-dev"),
];

/// Where LLVM 22's programs are. The tests read the same variable.
pub fn llvm_bin() -> PathBuf {
    std::env::var_os("PROBELF_LLVM_BIN").map_or("/usr/lib/llvm-22/bin".into(), PathBuf::from)
}

fn missing_packages(tools: &[Tool]) -> Vec<&'static str> {
    let missing = tools.iter().filter_map(|tool| match *tool {
        Llvm(name, package) => (!llvm_bin().join(name).exists()).then_some(package),
        Program(name, package) => which::which(name).is_err().then_some(package),
        File(path, package) => (!Path::new(path).exists()).then_some(package),
    });
    let mut packages: Vec<_> = missing.collect();
    packages.sort_unstable();
    packages.dedup();
    packages
}

/// Installs whichever of `tools` are missing, or fails saying what to install.
pub fn ensure(shell: &Shell, tools: &[Tool]) -> anyhow::Result<()> {
    let advice = |packages: &[&str]| {
        format!(
            "install these Debian packages, or their equivalents: {}\n\
             If LLVM 22 is not in {}, set PROBELF_LLVM_BIN to the folder of its programs.",
            packages.join(" "),
            llvm_bin().display(),
        )
    };
    let packages = missing_packages(tools);
    if !packages.is_empty() {
        eprintln!("Installing missing tools: {}", packages.join(" "));
        install(shell, &packages).with_context(|| advice(&packages))?;
        let packages = missing_packages(tools);
        ensure!(packages.is_empty(), advice(&packages));
    }
    let version = shell.cmd(llvm_bin().join("llvm-readelf")).arg("--version").read()?;
    ensure!(version.contains("version 22."), "{} is not LLVM 22", llvm_bin().display());
    Ok(())
}

/// Where a tool that Debian lacks must be put, unless it is there or `variable` names another copy.
/// The tests look in the same two places.
pub fn missing_own(shell: &Shell, variable: &str, path: &str) -> Option<PathBuf> {
    let path = shell.current_dir().join("target/tools").join(path);
    (std::env::var_os(variable).is_none() && !path.exists()).then_some(path)
}

/// Installs a GNU ld for RISC-V that knows ULEB128 relocations. Debian 12's is too old for them.
pub fn ensure_riscv_ld(shell: &Shell) -> anyhow::Result<()> {
    let program = "riscv-ld/bin/riscv64-conda-linux-gnu-ld";
    let Some(linker) = missing_own(shell, "PROBELF_RISCV_LD", program) else { return Ok(()) };
    let folder = linker.ancestors().nth(2).context("the linker is in a folder")?;
    install_from_conda(shell, "ld_impl_linux-riscv64=2.45", folder)
        .context("install micromamba, or set PROBELF_RISCV_LD to GNU ld 2.45 or later for RISC-V")
}

/// Installs a package of conda-forge, so that its programs are in `folder/bin`.
pub fn install_from_conda(shell: &Shell, package: &str, folder: &Path) -> xshell::Result<()> {
    cmd!(shell, "micromamba create --yes --quiet --prefix {folder} --override-channels --channel conda-forge {package}").run()
}

fn install(shell: &Shell, packages: &[&str]) -> anyhow::Result<()> {
    which::which("apt-get").context("there is no apt-get here")?;
    let is_root = cmd!(shell, "id -u").read()? == "0";
    let apt = || {
        let env = if is_root { shell.cmd("env") } else { shell.cmd("sudo").arg("env") };
        env.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"])
    };
    // One unreachable source fails the update, though the others may have all we need.
    apt().arg("update").ignore_status().run()?;
    apt().args(["install", "--yes", "--no-install-recommends"]).args(packages).run()?;
    Ok(())
}
