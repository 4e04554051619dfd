//! The parts of the manual and the help that are lists, against what they list.

use crate::support::{Sandbox, assert_contains, repository};

fn page(name: &str) -> String {
    std::fs::read_to_string(repository(name)).unwrap()
}

fn names_in(folder: &str) -> Vec<String> {
    let paths = repository(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| path.file_stem().unwrap().display().to_string()).collect()
}

#[test]
fn every_command_is_listed_and_has_an_example() {
    let sandbox = Sandbox::new();
    let help = sandbox.run("probelf --help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(commands.len() >= 9);
    for command in commands {
        assert_contains(&page("docs/commands.md"), &format!("| `probelf {command}"));
        let help = sandbox.run(&format!("probelf {command} --help"));
        assert_contains(help.split_once("Example").unwrap().1, &format!("probelf {command}"));
    }
}

#[test]
fn every_spec_key_is_documented() {
    let schema: serde_json::Value = serde_json::from_str(&probelf::spec::json_schema()).unwrap();
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys: Vec<_> = tables
        .filter_map(|table| table["properties"].as_object())
        .flat_map(|keys| keys.keys())
        .collect();
    assert!(keys.len() > 60);
    let page = page("docs/spec.md").replace('"', "");
    for key in keys {
        assert!(
            page.contains(&format!("`{key}`"))
                || page.contains(&format!("`{key} ="))
                || page.contains(&format!("`{{ {key} =")),
            "{key}"
        );
    }
}

#[test]
fn the_maps_are_whole() {
    for module in names_in("src") {
        assert_contains(&page("docs/architecture.md"), &format!("`{module}`"));
    }
    for name in names_in("docs") {
        assert_contains(&page("README.md"), &format!("(docs/{name}.md)"));
    }
}
