//! Reads the sorted form. Spacing, the order of lines' keys and the order of groups do not matter.

use std::ops::Range;

use bstr::ByteSlice;

use super::{GROUP_SECTION, HEADER, Holds, VERSION, name_in};
use crate::golden::lines::raw_lines;
use crate::golden::parse::Mistake;
use crate::read::elf::Budget;
use crate::read::groups::{Attributes, Dump, FileGroups, Flags, Heading, Kind, mention_size};
use crate::util::escape::Quoted;

pub(in crate::golden) struct Parsed {
    pub dump: Dump,
    pub holds: Holds,
    /// The bytes from the start of the header to the end of the `end` line.
    pub place: Range<usize>,
    /// The line number of the first comment within them.
    pub comment: Option<usize>,
}

/// Whether `text` has a golden in the sorted form.
pub(in crate::golden) fn find(text: &[u8]) -> bool {
    text.contains_str(HEADER) && raw_lines(text).any(|(_, line)| is_header(line))
}

fn is_header(line: &[u8]) -> bool {
    line.fields_with(char::is_whitespace).next() == Some(HEADER.as_bytes())
}

/// Parses a text for which [`find`] holds. What is above the header and below `end` is passed over.
pub(in crate::golden) fn parse(text: &[u8]) -> Result<Parsed, Mistake> {
    let mut lines = (1..).zip(raw_lines(text)).skip_while(|(_, (_, line))| !is_header(line));
    let mut parser = Parser {
        dump: Dump::default(),
        holds: Holds::default(),
        open: Open::Nothing,
        budget: Budget::for_size(text.len()),
    };
    let (mut start, mut comment, mut last) = (None, None, 1);
    while let Some((number, (place, line))) = lines.next() {
        let mistake = |message: &str| Mistake::on(number, message);
        let line =
            line.to_str().map_err(|_| mistake("this is not UTF-8; save the file as UTF-8"))?;
        let words: Vec<_> = line.split_whitespace().collect();
        let first = *start.get_or_insert(place.start);
        last = number;
        match words[..] {
            [] => {}
            [word, ..] if word.starts_with('#') => comment = comment.or(Some(number)),
            [HEADER, ref rest @ ..] if first == place.start => {
                parser.read_header(rest).map_err(|it| mistake(&it))?;
            }
            ["end"] => {
                let is_stray = |line: &[u8]| {
                    let mut words = line.fields_with(char::is_whitespace);
                    let keywords = [HEADER, "comdat", "plain", "section"].map(str::as_bytes);
                    words.next().is_some_and(|word| keywords.contains(&word))
                };
                if let Some((number, _)) = lines.find(|(_, (_, line))| is_stray(line)) {
                    return Err(Mistake::on(number, "this comes after `end`"));
                }
                parser.file();
                let Parser { dump, holds, .. } = parser;
                return Ok(Parsed { dump, holds, place: first..place.end, comment });
            }
            _ => parser.read_line(&words).map_err(|it| mistake(&it))?,
        }
    }
    Err(Mistake::on(last, "the golden is cut off: its last line should be `end`"))
}

/// What a `section` line adds to.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Nothing,
    Group,
    Ungrouped,
}

struct Parser {
    dump: Dump,
    holds: Holds,
    open: Open,
    budget: Budget,
}

impl Parser {
    fn read_header(&mut self, words: &[&str]) -> Result<(), String> {
        let [VERSION, options @ ..] = words else {
            return Err(format!(
                "expected `{HEADER} {VERSION}`; a later version needs a later probelf"
            ));
        };
        for &option in options {
            match option {
                "attributes" => self.holds.attributes = true,
                "masked" => self.holds.masks = true,
                _ => {
                    return Err(format!(
                        "expected `attributes` or `masked`, not {}",
                        Quoted(option)
                    ));
                }
            }
        }
        self.dump.is_masked = self.holds.masks;
        Ok(())
    }

    fn start_file(&mut self, title: Option<Vec<u8>>) {
        self.dump.files.push(FileGroups {
            is_titled: title.is_some(),
            is_title_exact: title.is_some(),
            title: title.unwrap_or_default().into(),
            lacks_indices: true,
            attributes: self.holds.attributes.then(Vec::new),
            ..FileGroups::default()
        });
    }

    /// The file being read. The golden of a single object has no `file` line.
    fn file(&mut self) -> &mut FileGroups {
        if self.dump.files.is_empty() {
            self.start_file(None);
        }
        let last = self.dump.files.len() - 1;
        &mut self.dump.files[last]
    }

    fn read_line(&mut self, words: &[&str]) -> Result<(), String> {
        match *words {
            ["file", name] => {
                self.start_file(Some(name_in(name)));
                self.open = Open::Nothing;
            }
            [kind @ ("comdat" | "plain"), signature, ref keys @ ..] => {
                let [name] = values(keys, ["name"])?;
                let name = &name.map_or(GROUP_SECTION.to_vec(), name_in);
                let (symbol, comdat) = (&name_in(signature), kind == "comdat");
                self.file()
                    .add_group(&Heading { comdat, index: 0, name, symbol, count: 0 }, symbol);
                self.open = Open::Group;
            }
            ["ungrouped"] if self.holds.attributes => self.open = Open::Ungrouped,
            ["section", name, ref keys @ ..] => self.read_section(name, keys)?,
            _ => {
                let expected = "`file NAME`, `comdat NAME`, `plain NAME`, `section NAME` or `end`";
                return Err(format!("expected {expected}, not {}", Quoted(words.join(" "))));
            }
        }
        let file = self.file();
        let signature = file.groups.last().map_or(&[][..], |group| &group.signature);
        let size = mention_size(&file.title, signature);
        self.budget.spend(size).map_err(|error| error.to_string())
    }

    fn read_section(&mut self, name: &str, keys: &[&str]) -> Result<(), String> {
        let attributes = match (self.holds.attributes, keys) {
            (true, _) => Self::read_attributes(keys)?,
            (false, []) => Attributes::default(),
            (false, _) => return Err("this has attributes, but the header does not say so".into()),
        };
        let (name, open) = (name_in(name), self.open);
        let file = self.file();
        match open {
            Open::Ungrouped => file.ungrouped.push((name.into(), attributes)),
            Open::Group => {
                file.add_member(0, &name);
                if let Some(all) = &mut file.attributes {
                    all.push(attributes);
                }
            }
            Open::Nothing => {
                return Err("the line that names this section's group is missing".into());
            }
        }
        Ok(())
    }

    fn read_attributes(keys: &[&str]) -> Result<Attributes, String> {
        fn parsed<T>(
            key: &str,
            value: Option<&str>,
            parse: fn(&str) -> Option<T>,
        ) -> Result<T, String> {
            let value = value.ok_or_else(|| format!("`{key}=` is missing"))?;
            parse(value).ok_or_else(|| format!("{} is no value for `{key}`", Quoted(value)))
        }
        let [kind, flags, align, link] = values(keys, ["type", "flags", "align", "link"])?;
        Ok(Attributes {
            kind: parsed("type", kind, Kind::parse)?,
            flags: parsed("flags", flags, Flags::parse)?,
            align: parsed("align", align, |it| it.parse::<u64>().ok())?.max(1),
            link: link.map(name_in).unwrap_or_default().into(),
        })
    }
}

/// The value that `words`, each of the form `key=value`, give to each of `keys`.
fn values<'a, const N: usize>(
    words: &[&'a str],
    keys: [&str; N],
) -> Result<[Option<&'a str>; N], String> {
    let mut values = [None; N];
    for word in words {
        let known = |(key, value)| Some((keys.iter().position(|it| *it == key)?, value));
        let Some((position, value)) = word.split_once('=').and_then(known) else {
            return Err(format!("expected `{}=`, not {}", keys.join("=`, `"), Quoted(word)));
        };
        if values[position].replace(value).is_some() {
            return Err(format!("`{}=` is given twice", keys[position]));
        }
    }
    Ok(values)
}
