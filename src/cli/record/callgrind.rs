//! Runs callgrind so that it counts each instruction once, whatever processes there are.
//!
//! A child starts with a copy of its parent's counts. No list of functions would cover every way to
//! fork, so valgrind is told to halt each process at its start, and again when it has run another
//! program. It goes on when `vgdb` has cleared its counts. Those halts also show which processes
//! owe a file of counts.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, anyhow, ensure};

use super::family::{Family, Pid, has_ended};
use super::{LOG, RECORDING};

pub struct Callgrind {
    folder: PathBuf,
    /// Has the log of each process that has not been let go yet, and valgrind's pipes.
    arrivals: PathBuf,
    /// The processes that were let go.
    started: BTreeSet<Pid>,
    /// Since when each process that has not answered has been asked.
    silent: BTreeMap<Pid, Instant>,
    /// Numbers the files that are renamed.
    renamed: u64,
    /// The processes that ran another program, or ended, without writing their counts.
    lost: usize,
}

/// What the names of valgrind's pipes start with.
const PIPE: &str = "pipe";

impl Callgrind {
    pub fn new(folder: &Path) -> anyhow::Result<Self> {
        let arrivals = folder.join("arrivals");
        fs::create_dir(&arrivals).context("cannot make a temporary folder")?;
        let (started, silent, renamed, lost) = Default::default();
        Ok(Self { folder: folder.into(), arrivals, started, silent, renamed, lost })
    }

    pub fn command(&self) -> anyhow::Result<Command> {
        let advice =
            "valgrind is not installed, or not on the PATH; on Debian, run `apt install valgrind`";
        let mut valgrind = Command::new(which::which("valgrind").map_err(|_| anyhow!(advice))?);
        // Valgrind reads `%p` as the process's ID, and `%%` as `%`.
        let per_process = |start: PathBuf| {
            let start = start.to_str().context("the temporary folder's name is not UTF-8")?;
            anyhow::Ok(format!("{}.%p", start.replace('%', "%%")))
        };
        valgrind.args([
            "--tool=callgrind",
            "--dump-instr=yes",
            "--collect-jumps=yes",
            "--demangle=no",
            "--trace-children=yes",
            "--quiet",
            "--vgdb=yes",
            "--vgdb-stop-at=startup",
        ]);
        valgrind.arg(self.pipe_option()).args([
            format!("--callgrind-out-file={}", per_process(self.folder.join(RECORDING))?),
            format!("--log-file={}", per_process(self.arrivals.join(LOG))?),
        ]);
        // A process loses its counts when it runs another program, so it writes them out first.
        valgrind.args(["execve", "execveat", "fexecve"].map(|it| format!("--dump-before={it}")));
        Ok(valgrind)
    }

    fn pipe_option(&self) -> OsString {
        OsString::from_iter(["--vgdb-prefix=".into(), self.arrivals.join(PIPE).into_os_string()])
    }

    /// Clears the counts of each process that is halted, and lets it go on.
    pub fn attend(&mut self, family: &mut Family) -> anyhow::Result<()> {
        const PATIENCE: Duration = Duration::from_secs(30);
        let names = fs::read_dir(&self.arrivals)?.map(|entry| Ok(entry?.file_name()));
        let names = names.collect::<io::Result<Vec<_>>>()?;
        let pids = |start: String| {
            let rests = names.iter().filter_map(|name| name.to_str()?.strip_prefix(&start));
            BTreeSet::from_iter(
                rests.filter_map(|rest| rest.split('-').next()?.parse::<Pid>().ok()),
            )
        };
        let (new, listening) = (pids(format!("{LOG}.")), pids(format!("{PIPE}-to-vgdb-from-")));
        for &pid in new.intersection(&listening) {
            if !self.started.insert(pid) && !self.silent.contains_key(&pid) {
                self.keep_earlier_counts(pid)?;
            }
            // As soon as it goes on, it may run another program and start a new log.
            let log = self.arrivals.join(format!("{LOG}.{pid}"));
            let kept = self.rename(&log, LOG)?;
            // Turning the instrumentation off drops the block that the parent was in the middle of.
            let clear = "--max-invoke-ms=0 instrumentation off -c instrumentation on -c zero";
            if self.tell(pid, clear)? || !family.members().contains(&pid) {
                self.silent.remove(&pid);
                continue;
            }
            fs::rename(kept, log)?;
            let waited = self.silent.entry(pid).or_insert_with(Instant::now).elapsed();
            ensure!(waited < PATIENCE, "vgdb cannot reach valgrind in process {pid}");
        }
        Ok(())
    }

    /// An ID has come again: its process ran another program, or ended and the ID was reused.
    /// Callgrind numbers its files from 1 again, and would overwrite the earlier ones.
    fn keep_earlier_counts(&mut self, pid: Pid) -> io::Result<()> {
        let numbered = (1..).map(|part| self.folder.join(format!("{RECORDING}.{pid}.{part}")));
        let earlier = numbered.take_while(|path| path.exists()).chain(self.last_counts(pid));
        let earlier = Vec::from_iter(earlier);
        self.lost += usize::from(earlier.is_empty());
        earlier.iter().try_for_each(|path| self.rename(path, RECORDING).map(drop))
    }

    /// The file that a process writes as it ends. Until then, it is missing or empty.
    fn last_counts(&self, pid: Pid) -> Option<PathBuf> {
        let path = self.folder.join(format!("{RECORDING}.{pid}"));
        path.metadata().is_ok_and(|it| it.len() > 0).then_some(path)
    }

    fn rename(&mut self, path: &Path, start: &str) -> io::Result<PathBuf> {
        self.renamed += 1;
        let new = self.folder.join(format!("{start}.kept-{}", self.renamed));
        fs::rename(path, &new).map(|()| new)
    }

    /// Has those of `pids` that run under callgrind write what they have counted so far.
    pub fn save_counts(&self, pids: &BTreeSet<Pid>) -> anyhow::Result<()> {
        pids.intersection(&self.started).try_for_each(|&pid| self.tell(pid, "dump").map(drop))
    }

    /// Gives commands to the callgrind in a process, and returns whether it obeyed.
    fn tell(&self, pid: Pid, commands: &str) -> anyhow::Result<bool> {
        // vgdb would wait for ever on the pipes of a process that has been killed.
        let patience = || Duration::from_millis(if has_ended(pid) { 200 } else { 5000 });
        let mut vgdb = Command::new("vgdb");
        vgdb.arg(self.pipe_option()).arg(format!("--pid={pid}")).args(commands.split(' '));
        // Ctrl-C must not stop it halfway.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut vgdb, 0);
        let vgdb = vgdb.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut vgdb = vgdb.context("cannot run vgdb, which comes with valgrind")?;
        let start = Instant::now();
        while vgdb.try_wait()?.is_none() && start.elapsed() < patience() {
            thread::sleep(Duration::from_millis(1));
        }
        vgdb.kill()?;
        Ok(vgdb.wait()?.success())
    }

    /// Returns how many processes lost their counts, other than those that are still `running`.
    pub fn finish(mut self, running: &BTreeSet<Pid>) -> io::Result<usize> {
        // The log of a valgrind that could not start says why.
        for entry in fs::read_dir(&self.arrivals)?.collect::<io::Result<Vec<_>>>()? {
            if entry.path().file_prefix().is_some_and(|start| start == LOG) {
                self.rename(&entry.path(), LOG)?;
            }
        }
        let ended = self.started.difference(running);
        Ok(self.lost + ended.filter(|&&pid| self.last_counts(pid).is_none()).count())
    }
}

/// A log, less the directions for attaching a debugger that valgrind gives at each halt.
pub fn without_greetings(log: &[u8]) -> Vec<u8> {
    let lines = log.split_inclusive(|&byte| byte == b'\n');
    let is_greeting = |line: &[u8]| {
        let line = String::from_utf8_lossy(line).to_lowercase();
        line.contains("gdb") || line.contains("--pid") || line.trim_end().ends_with("==")
    };
    lines.filter(|line| !is_greeting(line)).flatten().copied().collect()
}
