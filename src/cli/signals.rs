//! Catches the signals that ask the command to end, so that it can first stop the run and clean up.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, io};

use signal_hook::consts::TERM_SIGNALS;
use signal_hook::flag;

/// Once this is dropped, the signals end the command as usual.
pub struct Signals {
    /// The last one that came, or 0.
    caught: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let signals = Self { caught: Arc::default(), is_over: Arc::default() };
        for signal in TERM_SIGNALS.iter().copied().chain(hang_up()) {
            flag::register_conditional_default(signal, signals.is_over.clone())?;
            flag::register_usize(signal, signals.caught.clone(), signal as usize)?;
        }
        Ok(signals)
    }

    /// The signal that has come since the last call.
    pub fn take(&self) -> Option<c_int> {
        Some(self.caught.swap(0, Ordering::SeqCst) as c_int).filter(|&signal| signal != 0)
    }

    /// Fails if a signal has come since the last call.
    pub fn check(&self) -> anyhow::Result<()> {
        self.take().map_or(Ok(()), |signal| Err(anyhow::anyhow!("stopped by signal {signal}")))
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
    }
}

/// SIGHUP, unless it is ignored, as under `nohup`. Catching it would undo that for the program too.
fn hang_up() -> Option<c_int> {
    const SIGHUP: c_int = 1;
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    let ignored = u128::from_str_radix(ignored.trim(), 16).ok()?;
    (ignored >> (SIGHUP - 1) & 1 == 0).then_some(SIGHUP)
}
