//! Compares the readers with the `toml` and `serde_json` crates, on seeded documents of every shape.

use fastrand::Rng;
use serde_json::{Map, Value as Json, json};

use super::*;

/// Reads all of a value. With `from_starts`, each element of an unread list is read by itself.
fn tree(node: Node, from_starts: bool) -> Result<Json, Fault> {
    let all = |nodes: Vec<Node>| nodes.into_iter().map(|it| tree(it, from_starts)).collect();
    Ok(match node.value {
        Value::Bool(value) => json!(value),
        Value::Integer(value) => serde_json::to_value(value).unwrap_or_default(),
        Value::Text(text) => json!(text),
        Value::Null | Value::Other(_) => Json::Null,
        Value::List(elements) => return all(elements),
        Value::UnreadList(list) if from_starts => {
            return all(list
                .elements()?
                .into_iter()
                .map(Source::node)
                .collect::<Result<_, _>>()?);
        }
        Value::UnreadList(list) => {
            let mut elements = Vec::new();
            list.each_node(&mut |element| {
                elements.push(element);
                Ok(())
            })?;
            return all(elements);
        }
        Value::Table(entries) => {
            let mut table = Map::new();
            for entry in entries {
                table.insert(entry.key.into(), tree(entry.node, from_starts)?);
            }
            table.into()
        }
    })
}

fn read(text: &str, from_starts: bool) -> Result<Json, Fault> {
    tree(Source::document(text, Format::Toml).node()?, from_starts)
}

fn inline(random: &mut Rng, depth: usize) -> String {
    const SCALARS: [&str; 7] =
        ["1", "-0", "0x1_f", "true", "'a,]'", r#""\u00e9\n""#, "\"\"\"\n[[a]]\r\n b\"\"\""];
    let length = if depth == 1 && random.u8(..4) == 0 { 400 } else { random.usize(..4) };
    let comma = [",", " , ", ", # ]\n\n"][random.usize(..3)];
    match random.u8(..4) {
        0 if depth < 3 => {
            let elements: Vec<_> = (0..length).map(|_| inline(random, depth + 1)).collect();
            format!("[{}]", elements.join(comma))
        }
        1 if depth < 3 => {
            let keys = (0..length).map(|key| format!("k{key} = {}", inline(random, depth + 1)));
            format!("{{{}}}", keys.collect::<Vec<_>>().join(comma))
        }
        _ => SCALARS[random.usize(..SCALARS.len())].to_owned(),
    }
}

/// Headings in any order, each with a few keys. It need not be valid.
fn document(random: &mut Rng) -> String {
    const HEADINGS: [&str; 7] =
        ["[[a]]", "[[b]]", "[[a.c]]", "[[ a . 'd' ]]", "[[a.c.e]]", "[a.t]", "[a.t.u]"];
    let mut text = String::new();
    for section in 0..random.usize(1..10) {
        text += ["", "[[a]]"].get(section).unwrap_or(&HEADINGS[random.usize(..HEADINGS.len())]);
        for key in 0..random.usize(..3) {
            text += &format!("\n\"k{key}\" = {}", inline(random, 0));
        }
        text += "\n";
    }
    text
}

/// TOML lets a reader choose the line ends of a multi-line string. The crate keeps them, but a spec
/// must mean the same whichever editor saved it.
fn read_by_toml_crate(text: &str) -> Option<Json> {
    ::toml::from_str(&text.replace("\r\n", "\n")).ok()
}

#[test]
fn any_valid_document_reads_as_the_toml_crate_reads_it() {
    let mut valid = 0;
    for seed in 0..300 {
        let text = document(&mut Rng::with_seed(seed));
        let Some(expected) = read_by_toml_crate(&text) else { continue };
        valid += 1;
        for from_starts in [false, true] {
            assert_eq!(read(&text, from_starts).unwrap(), expected, "{text}");
        }
    }
    assert!(valid > 150, "{valid}");
}

/// Headings and keys made of so few names that they often clash.
fn clashing_document(random: &mut Rng) -> String {
    fn path(random: &mut Rng) -> String {
        const NAMES: [&str; 6] = ["a", "a", "b", "c", "'a'", r#""\u0062""#];
        let names = (0..random.usize(1..4)).map(|_| NAMES[random.usize(..NAMES.len())]);
        Vec::from_iter(names).join(".")
    }
    fn value(random: &mut Rng, depth: u8) -> String {
        let pair = |random: &mut Rng| format!("{} = {}", path(random), value(random, depth + 1));
        match random.u8(..if depth < 2 { 8 } else { 1 }) {
            1 => format!("{{ {} }}", pair(random)),
            2 => format!("{{ {}, {} }}", pair(random), pair(random)),
            3 => format!("[{}, {}]", value(random, depth + 1), value(random, depth + 1)),
            // This is long enough to be left unread.
            4 if random.u8(..8) == 0 => format!("[{}]", "1,".repeat(600)),
            _ => random.u8(..).to_string(),
        }
    }
    let line = |_| match random.u8(..3) {
        0 => format!("[{}]\n", path(random)),
        1 => format!("[[{}]]\n", path(random)),
        _ => format!("{} = {}\n", path(random), value(random, 0)),
    };
    (0..6).map(line).collect()
}

#[test]
fn what_is_defined_twice_is_refused_as_the_toml_crate_refuses_it() {
    let (mut valid, mut stricter) = (0, 0);
    for seed in 0..10_000 {
        let text = clashing_document(&mut Rng::with_seed(seed));
        let (expected, ours) = (read_by_toml_crate(&text), read(&text, seed % 2 == 0).ok());
        valid += usize::from(ours.is_some());
        // The crate lets a dotted key add to the last table of a `[[list]]`, which TOML forbids.
        match ours.is_none() && expected.is_some() && text.contains("[[") {
            true => stricter += 1,
            false => assert_eq!(ours, expected, "{text}"),
        }
    }
    assert!((1000..9000).contains(&valid) && stricter < 10, "{valid} {stricter}");
}

#[test]
fn damage_to_a_key_or_heading_is_refused_or_read_as_the_toml_crate_does() {
    let good = "x = 'v'\n[t . 'u']\nk-1.b = true # c\n[[l]]\ny = { z = 'w' }\n[[l]]\n";
    let parts =
        ["", "[", "]", "{", "}", ".", ",", "=", " ", "\n", "\r", "#", "'", "\"", "$", "é", "\0"];
    for (place, part) in (0..good.len()).flat_map(|place| parts.map(|part| (place, part))) {
        for length in 0..2 {
            let mut text = good.to_owned();
            text.replace_range(place..place + length, part);
            assert_eq!(read(&text, false).ok(), read_by_toml_crate(&text), "{text}");
        }
    }
}

#[test]
fn only_a_real_heading_ends_an_item() {
    let bodies = [
        "",
        "a = '[[item]]' # [[item]]",
        "a = '''\n[[item]]\n'''",
        "a = \"\"\"\r\n[[item]]\\\"\"\"\r\n\"\"\"",
        "a = [\n[[true]],\n]",
        "a = [\n[[item]]\n]",
        "a = 1\n  [[item.b]]\nc = 2",
        "[item.d]\n[[items]]",
    ];
    for (first, second) in bodies.iter().flat_map(|first| bodies.map(|second| (first, second))) {
        let text = format!("[[item]]\n{first}\n[[item]]\r\n{second}\n[[item]]");
        assert_eq!(read(&text, false).ok(), read_by_toml_crate(&text), "{text}");
    }
}

#[test]
fn damage_to_a_value_is_refused_or_read_as_the_toml_crate_does() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let mut text = format!("a = [{}, {}]\nb = 1\n", inline(random, 1), inline(random, 1));
        let place = random.usize(4..text.len() - 7);
        text.replace_range(place..=place, ["", ",", "]", "{", "=", "\n", "#"][random.usize(..7)]);
        assert_eq!(read(&text, false).ok(), read_by_toml_crate(&text), "{text}");
    }
}

#[test]
fn json_with_or_without_damage_reads_as_serde_json_reads_it() {
    let good = r#"{"a": [0, -7, 123456789012345678, 18446744073709551615, true, null], "é\n": {},
        "b": [{"a long key with spaces": "\ud83d\ude00 \"x\" ~\u007f", "c": ""}, [[false]], "é1234567é"]}"#;
    let has_fraction = |text: &str| text.contains(['.', 'E']) || text.contains("-0");
    for seed in 0..3000 {
        let (random, mut text) = (&mut Rng::with_seed(seed), good.to_owned());
        let place = text.floor_char_boundary(random.usize(..text.len()));
        let end = text.ceil_char_boundary(place + random.usize(..2));
        let parts =
            ["", ",", "]", "}", "[", ":", "\"", "\\", "\n", "\x01", "0", "-", ".", "E", " "];
        text.replace_range(place..end, parts[random.usize(..parts.len())]);

        let root = Source::document(&text, Format::Json).node();
        let ours = root.and_then(|root| tree(root, seed % 2 == 0)).ok();
        let expected = serde_json::from_str::<Json>(&text).ok();
        // No key of a spec takes a fraction, so its value is not worked out.
        let is_inexact = has_fraction(&text) || !text.contains(" 18446744073709551615,");
        assert!(ours == expected || (is_inexact && ours.is_some()), "{text}");
        assert!(expected.is_some() || ours.is_none() || text.contains('E'), "{text}");
    }
}
