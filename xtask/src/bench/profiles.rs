//! `probelf profile` against llvm-profgen, on the same synthesised branch samples.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use probelf::profile::Profile;
use probelf::{CfgHash, Function, Guid, Inlinee, Object, Probe, ProbeKind, Target};
use xshell::cmd;

use super::setting::Bench;
use super::table::{print_table, row};
use crate::tools::{self, Tool};

const FUNCTIONS: u64 = 10_000;
const BRANCHES_PER_SAMPLE: usize = 32;
/// Where the linker is told to put the code, and where the made-up process has it.
const LINKED_AT: u64 = 0x20_0000;
const LOADED_AT: u64 = 0x5555_5560_0000;

/// A function is blocks of 16 bytes. Each ends in one of these, after filler.
const BLOCKS: [End; 8] = {
    use End::*;
    [Skip, Call, Skip, Skip, Call, Repeat, Skip, Return]
};
const BLOCK_SIZE: u64 = 16;
const FUNCTION_SIZE: u64 = BLOCKS.len() as u64 * BLOCK_SIZE;
/// The offset of a block's last instruction.
const LAST: u64 = BLOCK_SIZE - 2;

#[derive(Clone, Copy, PartialEq)]
enum End {
    /// A branch over the next block.
    Skip,
    /// A branch to the start of the block before.
    Repeat,
    /// An indirect call.
    Call,
    Return,
}

fn program() -> Result<Vec<u8>> {
    let mut object = Object::new(Target::X86_64);
    let name = |number| format!("_ZN8workload10containers7Mapping16member_{number:09}IlEEvRKT_m");
    let helper = Inlinee { function: Guid::of("helper"), call_site: 20 };
    object.add_descriptor("helper", CfgHash(1))?;
    for number in 0..FUNCTIONS {
        let mut function = Function::new(object.symbol(&name(number))?);
        let mut code = Vec::new();
        for (index, end) in (1..).zip(BLOCKS) {
            let start = code.len() as u32;
            code.extend([0x48, 0x83, 0xc0, 0x01].repeat(3)); // add $1, %rax
            code.extend([0x85, 0xc0]); // test %eax, %eax
            code.extend(match end {
                End::Skip => [0x74, 0x10],
                End::Repeat => [0x74, 0xe0],
                End::Call => [0xff, 0xd0],
                End::Return => [0xf3, 0xc3],
            });
            function.probe(Probe::block(index, start));
            if end == End::Call {
                function.probe(Probe::new(
                    ProbeKind::IndirectCall,
                    10 + index,
                    start + LAST as u32,
                ));
            } else if end == End::Repeat {
                function.inlined_probe(Probe::block(1, start + 4), &[helper]);
            }
        }
        object.add_function(function.code(&code).cfg_hash(CfgHash(2 + number)))?;
    }
    Ok(object.to_bytes()?)
}

/// A made-up run of the program. Addresses count from the start of its code.
struct Walk {
    random: u64,
    block: u64,
    returns: Vec<u64>,
}

impl Walk {
    fn below(&mut self, limit: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) % limit
    }

    /// As in real programs, a few functions are hot: each power of two of them is equally likely.
    fn some_function(&mut self) -> u64 {
        let among = FUNCTIONS >> self.below(FUNCTIONS.ilog2().into());
        self.below(among) * 7919 % FUNCTIONS * FUNCTION_SIZE
    }

    fn next_branch(&mut self) -> (u64, u64) {
        loop {
            let (from, next) = (self.block + LAST, self.block + BLOCK_SIZE);
            let position = (self.block % FUNCTION_SIZE / BLOCK_SIZE) as usize;
            let is_taken = self.below(2) == 0;
            self.block = match BLOCKS[position] {
                End::Skip if is_taken && position + 2 < BLOCKS.len() => next + BLOCK_SIZE,
                End::Repeat if is_taken => self.block - BLOCK_SIZE,
                End::Skip | End::Repeat => {
                    self.block = next;
                    continue;
                }
                End::Call => {
                    self.returns.push(next);
                    // Each call has two targets of its own.
                    let random = (from + u64::from(is_taken)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                    Walk { random, block: 0, returns: Vec::new() }.some_function()
                }
                End::Return => self.returns.pop().unwrap_or(0),
            };
            return (from, self.block);
        }
    }
}

/// As `perf script -F ip,brstack --show-mmap-events` prints them.
fn write_samples(bench: &Bench, samples: u64) -> Result<()> {
    let path = |name| bench.shell.current_dir().join(name);
    let mut out = BufWriter::new(File::create(path("samples"))?);
    let size = (FUNCTIONS * FUNCTION_SIZE).next_multiple_of(4096);
    let place = format!("[{LOADED_AT:#x}({size:#x}) @ {:#x} fe:00 1 0]", code_offset(bench)?);
    writeln!(out, "PERF_RECORD_MMAP2 7/7: {place}: r-xp {}", path("ours.so").display())?;
    let mut walk = Walk { random: 1, block: 0, returns: Vec::new() };
    for _ in 0..samples {
        (walk.block, walk.returns) = (walk.some_function(), Vec::new());
        let stack: [_; BRANCHES_PER_SAMPLE] = std::array::from_fn(|_| walk.next_branch());
        write!(out, "{:16x}", LOADED_AT + walk.block)?;
        for (from, to) in stack.into_iter().rev() {
            write!(out, " {:#x}/{:#x}/P/-/-/0 ", LOADED_AT + from, LOADED_AT + to)?;
        }
        writeln!(out)?;
    }
    Ok(out.flush()?)
}

fn code_offset(bench: &Bench) -> Result<u64> {
    let llvm = tools::llvm_bin();
    let sections = cmd!(bench.shell, "{llvm}/llvm-readelf --sections ours.so").read()?;
    // The name is followed by the type, the address and the offset.
    let offset = sections.split_whitespace().skip_while(|word| *word != ".text").nth(3);
    Ok(u64::from_str_radix(offset.unwrap_or_default(), 16)?)
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: f64,
}

/// Of probelf and of llvm-profgen: the fastest run. Each runs twice in a row, to meet both cores.
fn costs(bench: &Bench, samples: u64) -> Result<[Cost; 2]> {
    let (shell, probelf, llvm) = (bench.shell, &bench.probelf, tools::llvm_bin());
    write_samples(bench, samples)?;
    let timed = || cmd!(shell, "/usr/bin/time --format=%M --output=peak").quiet().ignore_stderr();
    let theirs = ["--binary=ours.so", "--perfscript=samples", "--format=text", "--output=theirs"];
    let commands = [
        timed().arg(probelf).args(["profile", "ours.so", "samples", "-o", "ours"]),
        timed().arg(llvm.join("llvm-profgen")).args(theirs),
    ];
    let mut best = [Cost { seconds: f64::INFINITY, megabytes: 0.0 }; 2];
    for side in [0, 0, 1, 1] {
        let start = Instant::now();
        commands[side].run()?;
        let seconds = start.elapsed().as_secs_f64();
        if seconds < best[side].seconds {
            let kibibytes: f64 = shell.read_file("peak")?.trim().parse()?;
            best[side] = Cost { seconds, megabytes: kibibytes * 1024.0 / 1e6 };
        }
    }

    let rewritten = |name| {
        // Only ours ends with a comment that states its unit.
        let (file, mut text) = (shell.read_file(name)?, Vec::new());
        let lines = file.split_inclusive('\n').filter(|line| !line.starts_with('#'));
        Profile::parse(String::from_iter(lines))?.write(&mut text)?;
        anyhow::Ok(text)
    };
    ensure!(rewritten("ours")? == rewritten("theirs")?, "the two profiles differ");
    Ok(best)
}

pub fn report(bench: &Bench) -> Result<()> {
    let (shell, llvm) = (bench.shell, tools::llvm_bin());
    let needed = [
        Tool::Llvm("ld.lld", "lld-22"),
        Tool::Llvm("llvm-profgen", "llvm-22"),
        Tool::File("/usr/bin/time", "time"),
    ];
    tools::ensure(shell, &needed)?;
    shell.write_file("ours.o", program()?)?;
    let place = format!("-Ttext={LINKED_AT:#x}");
    cmd!(shell, "{llvm}/ld.lld -shared {place} ours.o -o ours.so").quiet().run()?;

    let column = |samples| anyhow::Ok((samples, costs(bench, samples)?));
    let columns = [column(10_000)?, column(100_000)?, column(400_000)?];
    let figure = |title, digits: usize, value: fn([Cost; 2]) -> f64| {
        row(title, &columns, |column| format!("{:.digits$}", value(column.1)))
    };
    print_table(&[
        row("samples", &columns, |column| column.0.to_string()),
        figure("time, ms", 0, |[ours, _]| ours.seconds * 1e3),
        figure("speed-up over llvm-profgen", 1, |[ours, theirs]| theirs.seconds / ours.seconds),
        figure("peak memory, MB", 1, |[ours, _]| ours.megabytes),
        figure("over llvm-profgen's", 2, |[ours, theirs]| ours.megabytes / theirs.megabytes),
    ]);
    Ok(())
}
