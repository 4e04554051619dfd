//! Colour for results, where stdout takes it.

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

/// Each style is plain unless stdout is a terminal, or the environment asks for colour.
pub fn styles<const N: usize>(colours: [AnsiColor; N]) -> [Style; N] {
    let is_wanted = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
    colours.map(|colour| if is_wanted { colour.on_default() } else { Style::new() })
}
