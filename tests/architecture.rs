//! The direction of imports between modules, as `docs/architecture.md` gives it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Each module, and those that it may import.
const LAYERS: [(&str, &[&str]); 9] = [
    ("util", &[]),
    ("format", &["util"]),
    ("write", &["util", "format"]),
    ("read", &["util", "format"]),
    ("profile", &["util", "format", "read"]),
    ("spec", &["util", "format", "write", "read"]),
    ("golden", &["util", "format", "read", "spec"]),
    ("cranelift", &["util", "format", "write", "profile"]),
    // The command is a crate of its own, which uses the library as any other program does.
    ("cli", &[]),
];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// What `source` names at the crate's root. `depth` is how many modules below the root it is.
fn imports(source: &str, depth: usize) -> BTreeSet<String> {
    let code = source.lines().map(|line| line.split("//").next().unwrap_or_default());
    let code = code.collect::<String>().replace(&"super::".repeat(depth), "crate::");
    let first_word = |path: &str| path.split(|c: char| !c.is_alphanumeric()).next().map(Into::into);
    code.split("crate::").skip(1).filter_map(first_word).collect()
}

#[test]
fn imports_are_found_however_they_are_spelled() {
    let source =
        "use crate::read::x;\n// crate::spec\nsuper::super::write::y(); use crate::{A, B};";
    assert_eq!(Vec::from_iter(imports(source, 2)), ["", "read", "write"]);
}

#[test]
fn every_top_level_module_has_a_layer() {
    let names = src().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let expected = LAYERS.iter().map(|layer| layer.0).chain(["lib.rs", "main.rs"]);
    assert_eq!(BTreeSet::from_iter(names), expected.map(Into::into).collect());
}

/// This also refuses a name that `lib.rs` re-exports, which would hide where it comes from.
#[test]
fn modules_import_only_from_the_layers_below() {
    for (module, allowed) in LAYERS {
        for file in files_under(src().join(module)) {
            let steps = file.strip_prefix(src()).unwrap().iter().count();
            // The folder `cranelift` is compiled as `versions::v0_135::cranelift`, and so on.
            let above = if module == "cranelift" { 2 } else { 0 };
            let depth = above + steps - usize::from(file.ends_with("mod.rs"));
            let source = std::fs::read_to_string(&file).unwrap();
            // In a module's own unit tests, `super` is the module.
            let (code, tests) = source.split_once("\nmod tests {").unwrap_or((&source, ""));
            for import in imports(code, depth).into_iter().chain(imports(tests, depth + 1)) {
                let is_allowed = import == module || allowed.contains(&&*import);
                assert!(is_allowed, "{} imports `crate::{import}`", file.display());
            }
        }
    }
}

/// The path of the module in `file`, such as `read::probes` for `src/read/probes/mod.rs`.
fn module_of(file: &Path) -> Vec<String> {
    let steps = file.strip_prefix(src()).unwrap().with_extension("");
    steps.iter().map(|step| step.to_str().unwrap().to_owned()).filter(|it| it != "mod").collect()
}

/// The full path of all that the `use` items of `source` import, which is the text of `module`.
fn used_paths(source: &str, module: &[String]) -> Vec<Vec<String>> {
    let code = source.split("\nmod tests {").next().unwrap_or_default();
    let code = Vec::from_iter(code.lines().filter_map(|line| line.split("//").next())).join("\n");
    let mut paths = Vec::new();
    for (at, keyword) in code.match_indices("use ") {
        let before = code[..at].rsplit('\n').next().unwrap_or_default().trim();
        let item = code[at + keyword.len()..].split_inclusive(';').next().unwrap_or_default();
        // The word can be in a message too, or at the end of a longer one.
        let is_visibility = before == "pub" || before.starts_with("pub(") && before.ends_with(')');
        if item.contains('"') || !(before.is_empty() || is_visibility) {
            continue;
        }
        // For each open brace, the path before it.
        let mut prefixes = vec![module.to_vec()];
        for piece in item.split_inclusive(['{', '}', ',', ';']) {
            let (text, end) = piece.split_at(piece.len() - 1);
            let mut path = prefixes.last().unwrap().clone();
            for step in text.split("::").filter_map(|step| step.split_whitespace().next()) {
                match step {
                    "crate" => path.clear(),
                    // The folder is compiled once for each version, and its prelude gives it this name.
                    "cranelift" if path == module && module[0] == step => path.truncate(1),
                    "super" => drop(path.pop()),
                    "self" => {}
                    name => path.push(name.to_owned()),
                }
            }
            match end {
                "{" => prefixes.push(path),
                _ if text.trim().is_empty() => {}
                _ => paths.push(path),
            }
            if end == "}" {
                prefixes.pop();
            }
        }
    }
    paths
}

#[test]
fn paths_are_found_however_they_are_spelled() {
    let source = "// use no;\nuse super::{b::{self, B}, c,};\npub use crate::d::D as E;";
    let paths = used_paths(source, &["read".into(), "a".into()]);
    let paths = Vec::from_iter(paths.iter().map(|path| path.join("::")));
    assert_eq!(paths, ["read::b", "read::b::B", "read::c", "d::D"]);

    let module = ["cranelift", "counts", "flow"].map(String::from);
    assert_eq!(
        used_paths("use cranelift::marks::Site;", &module),
        [["cranelift", "marks", "Site"]]
    );
}

/// Where `path` leads, if it names what a folder's `mod.rs` only passes on from one of its files.
fn behind_reexport(path: Vec<String>) -> Vec<String> {
    let Some((name, folder)) = path.split_last() else { return path };
    let source = std::fs::read_to_string(src().join(folder.join("/")).join("mod.rs"));
    let mut passed_on = used_paths(&source.unwrap_or_default(), folder).into_iter();
    passed_on.find(|it| it.starts_with(folder) && it.last() == Some(name)).unwrap_or(path)
}

/// Within a folder, the files and subfolders do not import each other, even by way of others. What
/// two of them share goes in a file below both, or in the folder's `mod.rs`.
#[test]
fn no_files_import_each_other() {
    let mut edges = BTreeSet::new();
    for file in LAYERS.iter().flat_map(|(folder, _)| files_under(src().join(folder))) {
        let module = module_of(&file);
        for path in used_paths(&std::fs::read_to_string(&file).unwrap(), &module) {
            let path = if module[0] == "cranelift" { behind_reexport(path) } else { path };
            // The import leads from one member of a folder to another where the two paths part.
            if let Some(fork) = module.iter().zip(&path).position(|(from, to)| from != to) {
                edges.insert((module[..=fork].join("::"), path[..=fork].join("::")));
            }
        }
    }
    // An import can be on a cycle only if its importer is imported, and its target imports.
    loop {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert!(edges.is_empty(), "these imports form a cycle: {edges:#?}");
}
