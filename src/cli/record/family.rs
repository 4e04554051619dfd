//! The processes of a run: the tool, and all that descend from it.
//!
//! They stay in the command's process group, so that they can use the terminal. Linux is asked to
//! make orphans the command's children, and so even a daemon can be found by its ancestry.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{self, Child, Command, ExitStatus};
use std::{fs, io};

pub type Pid = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Interrupt,
    Terminate,
    Kill,
}

pub struct Family {
    tool: Child,
    /// The children that the command had before, such as a shell's process substitution.
    strangers: BTreeSet<Pid>,
}

impl Family {
    pub fn start(tool: &mut Command) -> io::Result<Self> {
        let strangers = descendants(&BTreeSet::new());
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        Ok(Self { tool: tool.spawn()?, strangers })
    }

    pub fn tool(&self) -> Pid {
        self.tool.id()
    }

    /// How the tool ended, if it has. Also collects the orphans that have ended, as `init` would.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        #[cfg(target_os = "linux")]
        {
            use nix::sys::wait::{Id, WaitPidFlag as Flag, waitid, waitpid};
            let ended =
                || waitid(Id::All, Flag::WEXITED | Flag::WNOHANG | Flag::WNOWAIT).ok()?.pid();
            while let Some(orphan) = ended().filter(|pid| pid.as_raw() as Pid != self.tool()) {
                waitpid(orphan, None)?;
            }
        }
        self.tool.try_wait()
    }

    /// Those that have not ended.
    pub fn members(&mut self) -> BTreeSet<Pid> {
        // One look can miss a process that starts while its parent ends.
        let mut members = descendants(&self.strangers);
        if members.is_empty() {
            members = descendants(&self.strangers);
        }
        members.extend(matches!(self.tool.try_wait(), Ok(None)).then(|| self.tool()));
        members
    }

    /// Signals every member but the one to be `spared`.
    pub fn send(&mut self, request: Request, spared: Option<Pid>) {
        for pid in self.members().into_iter().filter(|&pid| Some(pid) != spared) {
            send(pid, request);
        }
    }
}

#[cfg(unix)]
fn send(pid: Pid, request: Request) {
    use nix::sys::signal::{Signal, kill};
    let signal = match request {
        Request::Interrupt => Signal::SIGINT,
        Request::Terminate => Signal::SIGTERM,
        Request::Kill => Signal::SIGKILL,
    };
    // It may have ended by now.
    _ = kill(nix::unistd::Pid::from_raw(pid as i32), signal);
}

/// Neither perf nor valgrind runs there.
#[cfg(not(unix))]
fn send(_: Pid, _: Request) {}

/// What `/proc` says of a process.
struct Stat {
    has_ended: bool,
    parent: Pid,
    is_in_foreground: bool,
}

fn stat(pid: Pid) -> Option<Stat> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The fields follow the name, which is in parentheses and may hold any bytes.
    let fields = str::from_utf8(text.rsplit(|&byte| byte == b')').next()?).ok()?;
    let fields = Vec::from_iter(fields.split_whitespace());
    let [state, parent, group, _, _, foreground_group] = *fields.first_chunk()?;
    let threads = *fields.get(17)?;
    Some(Stat {
        has_ended: state == "Z" && threads == "1",
        parent: parent.parse().ok()?,
        is_in_foreground: group == foreground_group,
    })
}

pub fn has_ended(pid: Pid) -> bool {
    stat(pid).is_none_or(|stat| stat.has_ended)
}

/// Whether Ctrl-C at a terminal reaches the command, and with it the run.
pub fn is_in_foreground() -> bool {
    stat(process::id()).is_some_and(|stat| stat.is_in_foreground)
}

/// The command's running descendants, other than `strangers` and theirs.
fn descendants(strangers: &BTreeSet<Pid>) -> BTreeSet<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut children = BTreeMap::<Pid, Vec<Pid>>::new();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        if let Some(stat) = stat(pid).filter(|it| !it.has_ended && !strangers.contains(&pid)) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    let (mut found, mut parents) = (BTreeSet::new(), vec![process::id()]);
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        found.extend(&own);
        parents.extend(own);
    }
    found
}
