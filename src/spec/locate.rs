//! Finds a path of keys in a spec's text.

use std::collections::HashMap;

use serde_json::value::RawValue;
use toml::de::{DeTable, DeValue};

use super::Format;
use super::fault::Step;

/// The byte offset in `text` of the key or element that `path` leads to. If the text has only the
/// start of the path, it is the offset of the last step that it does have.
pub(super) fn offset(text: &str, format: Format, path: &[Step]) -> usize {
    let mut found = 0;
    match format {
        Format::Toml => in_toml(text, path, &mut found),
        Format::Json => in_json(text, path, &mut found),
    };
    found
}

fn in_toml(text: &str, path: &[Step], found: &mut usize) -> Option<()> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let mut value = &root;
    for step in path {
        let (start, next) = match step {
            Step::Key(key) => {
                let (key, next) = value.as_table()?.get_key_value(&**key)?;
                (key.span().start, next)
            }
            Step::Index(index) => {
                value.as_array()?.get(*index).map(|next| (next.span().start, next))?
            }
        };
        (*found, value) = (start, next.get_ref());
    }
    Some(())
}

fn in_json(text: &str, path: &[Step], found: &mut usize) -> Option<()> {
    let start_of = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    let mut value = text;
    for step in path {
        (*found, value) = match step {
            Step::Key(key) => {
                let entries: HashMap<String, &RawValue> = serde_json::from_str(value).ok()?;
                let next = entries.get(&**key)?.get();
                // serde_json gives the position of a value but not of its key, so search back from
                // the value for the key's two quotes.
                let closing_quote = text[..start_of(next)].rfind('"')?;
                (text[..closing_quote].rfind('"')?, next)
            }
            Step::Index(index) => {
                let next = serde_json::from_str::<Vec<&RawValue>>(value).ok()?.get(*index)?.get();
                (start_of(next), next)
            }
        };
    }
    Some(())
}
