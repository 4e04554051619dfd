//! The direction of imports between the top-level modules, as `docs/architecture.md` gives it.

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
