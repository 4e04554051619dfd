//! Watches over a run until it has ended, and ends it when a signal asks for that.

use std::collections::BTreeSet;
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use signal_hook::consts::SIGINT;

use super::callgrind::Callgrind;
use super::family::{self, Family, Pid, Request};
use crate::cli::escape::shown;
use crate::cli::signals::Signals;

/// A signal to a process group reaches the run as well. It has this long to act on that one, before
/// the command passes on its own.
const BEFORE_PASSING_ON: Duration = Duration::from_millis(500);
/// From a signal until whatever still runs is killed.
const BEFORE_KILLING: Duration = Duration::from_secs(5);
/// How long callgrind's processes may outlive the first, which may have started a server for good.
const FOR_ORPHANS: Duration = Duration::from_secs(10);

pub struct Ending {
    /// The tool's, which is the program's.
    pub status: ExitStatus,
    /// The processes that were left running.
    pub running: BTreeSet<Pid>,
}

pub fn run(
    tool: &mut Command,
    callgrind: Option<&mut Callgrind>,
    signals: &Signals,
) -> anyhow::Result<Ending> {
    let name = shown(tool.get_program().as_ref()).to_string();
    let mut family = Family::start(tool).with_context(|| format!("cannot run {name}"))?;
    watch(&mut family, callgrind, signals).inspect_err(|_| family.send(Request::Kill, None))
}

fn watch(
    family: &mut Family,
    mut callgrind: Option<&mut Callgrind>,
    signals: &Signals,
) -> anyhow::Result<Ending> {
    let (mut signalled, mut ended) = (None::<Instant>, None::<Instant>);
    let (mut unsent, mut has_saved) = (None, false);
    loop {
        if let Some(callgrind) = &mut callgrind {
            callgrind.attend(family)?;
        }
        let status = family.status()?;
        if let Some(signal) = signals.take() {
            // The program has Ctrl-C from the terminal already, and may have its own use for it.
            let is_the_program_s =
                signal == SIGINT && status.is_none() && family::is_in_foreground();
            if !is_the_program_s && signalled.is_none() {
                signalled = Some(Instant::now());
                unsent =
                    Some(if signal == SIGINT { Request::Interrupt } else { Request::Terminate });
            }
        }

        let since_signal = signalled.map_or(Duration::ZERO, |time| time.elapsed());
        if let Some(request) = unsent.take_if(|_| since_signal > BEFORE_PASSING_ON) {
            family.send(request, None);
        } else if since_signal > BEFORE_KILLING {
            if let Some(callgrind) = callgrind.as_ref().filter(|_| !has_saved) {
                callgrind.save_counts(&family.members())?;
                has_saved = true;
            }
            // perf is left to complete its file, which it does once the program is gone.
            family.send(Request::Kill, callgrind.is_none().then(|| family.tool()));
        }

        if let Some(status) = status {
            let running = family.members();
            // perf records nothing once it has ended.
            let patience = if callgrind.is_some() { FOR_ORPHANS } else { Duration::ZERO };
            let has_waited = ended.get_or_insert_with(Instant::now).elapsed() >= patience;
            if running.is_empty() || (has_waited && signalled.is_none()) {
                callgrind.iter().try_for_each(|callgrind| callgrind.save_counts(&running))?;
                return Ok(Ending { status, running });
            }
        }
        thread::sleep(Duration::from_millis(5));
    }
}
