//! Decides whether results on stdout are coloured.

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

/// A style for each colour. They are all plain unless stdout is a terminal or the environment asks
/// for colour.
pub fn styles<const N: usize>(colours: [AnsiColor; N]) -> [Style; N] {
    let is_wanted = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
    colours.map(|colour| if is_wanted { colour.on_default() } else { Style::new() })
}
