//! `cargo xtask callgrind`: turns a callgrind file into llvm-profgen's `--unsymbolized-profile`.
//!
//! That input is what llvm-profgen would otherwise distil from `perf`'s branch records: how often
//! each range of addresses ran, and how often each branch was taken. Callgrind knows both exactly.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// The options that make callgrind record what is needed.
pub const OPTIONS: [&str; 3] = ["--tool=callgrind", "--dump-instr=yes", "--collect-jumps=yes"];

#[derive(clap::Args)]
pub struct Args {
    /// Written by `valgrind --tool=callgrind --dump-instr=yes --collect-jumps=yes`
    input: PathBuf,
    /// The program or library whose counts are wanted [default: the program that was run]
    #[arg(long)]
    binary: Option<PathBuf>,
}

/// Prints the counts, and their totals on stderr.
pub fn run(args: &Args) -> Result<()> {
    let counts = Counts::read(&args.input, args.binary.as_deref())?;
    std::io::Write::write_all(&mut std::io::stdout(), counts.for_profgen().as_bytes())?;
    eprintln!("{} instructions, {} taken branches", counts.instructions(), counts.taken_branches());
    Ok(())
}

/// What ran in one binary, by address.
#[derive(Default)]
pub struct Counts {
    executions: BTreeMap<u64, u64>,
    jumps: BTreeMap<(u64, u64), u64>,
    /// Those that stay in the binary.
    calls: BTreeMap<(u64, u64), u64>,
    /// By the address of the call, wherever it went.
    calls_made: BTreeMap<u64, u64>,
    conditional: BTreeSet<u64>,
}

impl Counts {
    pub fn read(path: &Path, binary: Option<&Path>) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
        Self::parse(&String::from_utf8_lossy(&bytes), binary).with_context(|| format!("{path:?}"))
    }

    fn parse(text: &str, binary: Option<&Path>) -> Result<Self> {
        let header = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let advice = format!("write it with `valgrind {}`", OPTIONS.join(" "));
        let positions = header("positions:").filter(|it| it.starts_with("instr"));
        let positions = positions.with_context(|| format!("it has no addresses; {advice}"))?;
        ensure!(header("totals:").is_some(), "it is cut short: its `totals:` line is missing");
        let program = header("cmd:").and_then(|command| command.split(' ').next()).map(Path::new);
        let binary = binary.or(program).and_then(Path::file_name).context("name the --binary")?;

        let mut reader = Reader {
            binary: Path::new(binary),
            cost_column: positions.split_whitespace().count(),
            objects: HashMap::new(),
            in_binary: false,
            callee_in_binary: None,
            address: 0,
            transfer: None,
            saw_jumps: false,
            counts: Self::default(),
        };
        for (line, number) in text.lines().zip(1..) {
            reader.line(line).with_context(|| format!("line {number}"))?;
        }
        ensure!(reader.saw_jumps, "it has no jumps; {advice}");
        let mut counts = reader.counts;
        ensure!(!counts.executions.is_empty(), "nothing ran in {binary:?}; name the --binary");
        // Callgrind charges the instructions of a PLT stub to the call that went through it.
        let calls = counts.calls_made.iter().filter(|(from, _)| !counts.conditional.contains(from));
        counts.executions.extend(calls);
        Ok(counts)
    }

    pub fn instructions(&self) -> u64 {
        self.executions.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// Jumps, and conditional branches that did not fall through; not calls or returns.
    pub fn taken_branches(&self) -> u64 {
        self.jumps.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// The ranges, each of one instruction, then the branches.
    pub fn for_profgen(&self) -> String {
        let mut text = format!("{}\n", self.executions.len());
        for (address, count) in &self.executions {
            _ = writeln!(text, "{address:x}-{address:x}:{count}");
        }
        let mut branches = self.jumps.clone();
        self.calls.iter().for_each(|(&edge, &count)| add(&mut branches, edge, count));
        _ = writeln!(text, "{}", branches.len());
        for ((from, to), count) in branches {
            _ = writeln!(text, "{from:x}->{to:x}:{count}");
        }
        text
    }
}

fn add<K: Ord>(counts: &mut BTreeMap<K, u64>, key: K, count: u64) {
    let total = counts.entry(key).or_default();
    *total = total.saturating_add(count);
}

struct Reader<'a> {
    binary: &'a Path,
    cost_column: usize,
    /// Whether each numbered object is the binary. A name is spelled out only once.
    objects: HashMap<&'a str, bool>,
    in_binary: bool,
    /// Of the next call, if it names an object.
    callee_in_binary: Option<bool>,
    /// The last one, from which the next may be given as a distance.
    address: u64,
    /// A call or jump whose own address is on the next line.
    transfer: Option<Transfer>,
    saw_jumps: bool,
    counts: Counts,
}

struct Transfer {
    kind: Kind,
    to: u64,
    count: u64,
}

#[derive(Clone, Copy)]
enum Kind {
    Call,
    Jump,
    Conditional,
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a str) -> Result<()> {
        if line.starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first)) {
            return self.cost(line);
        }
        match line.split_once('=') {
            Some(("ob", name)) => self.in_binary = self.is_binary(name),
            Some(("cob", name)) => self.callee_in_binary = Some(self.is_binary(name)),
            Some(("calls", rest)) => self.transfer(Kind::Call, rest)?,
            Some(("jump", rest)) => self.transfer(Kind::Jump, rest)?,
            Some(("jcnd", rest)) => self.transfer(Kind::Conditional, rest)?,
            _ => {}
        }
        Ok(())
    }

    /// Reads `(number) path`, either half of which may be missing.
    fn is_binary(&mut self, name: &'a str) -> bool {
        let numbered = name.strip_prefix('(').and_then(|name| name.split_once(')'));
        let (number, path) = numbered.unwrap_or((name, name));
        *self.objects.entry(number).or_insert_with(|| Path::new(path.trim()).ends_with(self.binary))
    }

    /// Reads `COUNT TARGET`. A conditional jump's count is `TAKEN/EXECUTED`.
    fn transfer(&mut self, kind: Kind, text: &str) -> Result<()> {
        let mut words = text.split_whitespace();
        let (Some(count), Some(to)) = (words.next(), words.next()) else {
            bail!("expected a count and a target");
        };
        let count = number(count.split('/').next().unwrap_or(count))?;
        self.transfer = Some(Transfer { kind, to: self.position(to)?, count });
        self.saw_jumps |= !matches!(kind, Kind::Call);
        Ok(())
    }

    fn cost(&mut self, line: &str) -> Result<()> {
        let mut words = line.split_whitespace();
        self.address = self.position(words.next().unwrap_or(line))?;
        let (from, transfer) = (self.address, self.transfer.take());
        let is_call = matches!(transfer, Some(Transfer { kind: Kind::Call, .. }));
        let callee_in_binary = self.callee_in_binary.take_if(|_| is_call).unwrap_or(true);
        if !self.in_binary {
            return Ok(());
        }
        let counts = &mut self.counts;
        match transfer {
            // The cost on this line is the callee's.
            Some(Transfer { kind: Kind::Call, to, count }) if count > 0 => {
                add(&mut counts.calls_made, from, count);
                if callee_in_binary {
                    add(&mut counts.calls, (from, to), count);
                }
            }
            Some(Transfer { kind: Kind::Call, .. }) => {}
            Some(Transfer { kind, to, count }) => {
                counts.conditional.extend(matches!(kind, Kind::Conditional).then_some(from));
                add(&mut counts.jumps, (from, to), count);
            }
            None => {
                let cost = words.nth(self.cost_column - 1).map_or(Ok(0), number)?;
                add(&mut counts.executions, from, cost);
            }
        }
        Ok(())
    }

    fn position(&self, text: &str) -> Result<u64> {
        Ok(match text.split_at_checked(1) {
            Some(("*", "")) => self.address,
            Some(("+", distance)) => self.address.wrapping_add(number(distance)?),
            Some(("-", distance)) => self.address.wrapping_sub(number(distance)?),
            _ => number(text)?,
        })
    }
}

fn number(text: &str) -> Result<u64> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).ok().with_context(|| format!("{text:?} is not a number"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUN: &str = "\
cmd:  ./demo 7
positions: instr line
events: Ir
ob=(1) /lib/libc.so.6
0x1000 0 9
cob=(2) /some where/demo
calls=1 0x400 0
* 0 99
ob=(2)
0x400 0 1
+4 0 10
jcnd=6/10 +12 0
* 0
+2 0 4
cob=(1)
calls=4 0x2000 0
* 0 400
* 0 8
+10 0 10
calls=10 0x500 0
* 0 10
0x500 0 10
totals: 52
";

    #[test]
    fn keeps_what_ran_in_the_program() {
        let counts = Counts::parse(RUN, None).unwrap();
        let expected = "5 400-400:1 404-404:10 406-406:4 410-410:10 500-500:10 \
                        2 404->410:6 410->500:10 ";
        assert_eq!(counts.for_profgen().replace('\n', " "), expected);
        assert_eq!((counts.instructions(), counts.taken_branches()), (35, 6));
    }

    #[test]
    fn says_what_is_wrong_with_a_file() {
        for (good, bad, message) in [
            ("instr line", "line", "it has no addresses; write it with"),
            ("jcnd=", "other=", "it has no jumps; write it with"),
            ("totals: 52", "", "it is cut short"),
            ("./demo", "./other", "nothing ran in \"other\""),
            ("+4 0 10", "+4 0 ten", "line 11: \"ten\" is not a number"),
        ] {
            let error = Counts::parse(&RUN.replace(good, bad), None).err().unwrap();
            assert!(format!("{error:#}").starts_with(message), "{error:#}");
        }
    }
}
