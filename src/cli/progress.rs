//! Shows on a terminal that a long run is getting on. A short run shows nothing.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// The line is cleared when this is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    /// For a step of unknown length.
    pub fn waiting(doing: &'static str) -> Self {
        Self::new(doing, None, "{msg} {elapsed}")
    }

    pub fn counting(doing: &'static str, files: usize) -> Self {
        Self::new(doing, Some(files as u64), "{msg} [{bar:30}] {pos} of {len} files, {elapsed}")
    }

    fn new(doing: &'static str, length: Option<u64>, template: &str) -> Self {
        const LONG: Duration = Duration::from_millis(500);
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style.progress_chars("=> ")).with_message(doing);
        if io::stderr().is_terminal() {
            let weak = bar.downgrade();
            std::thread::spawn(move || {
                std::thread::sleep(LONG);
                if let Some(bar) = weak.upgrade().filter(|bar| !bar.is_finished()) {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(LONG / 4);
                }
            });
        }
        Self(bar)
    }

    pub fn advance(&self) {
        self.0.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
