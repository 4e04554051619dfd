//! The schema, the completions and the man pages, in the hands of a validator, a shell and groff.

use crate::support::{Sandbox, repository, succeed};

#[test]
#[ignore = "needs python3-jsonschema; run `cargo xtask test`"]
fn the_schema_takes_good_specs_and_refuses_bad_ones() {
    let sandbox =
        crate::round_trip::compile_freestanding("clang++ -O2 -g -fpseudo-probe-for-profiling");
    sandbox.write("schema.json", sandbox.run("probelf schema"));
    sandbox.run("probelf lift unit.o -o lifted.json");
    sandbox.run("clang++ -c --target=mips-linux freestanding.cpp -o mips.o");
    sandbox.run("probelf lift mips.o -o exact.json");
    let mut validate = "/usr/bin/jsonschema schema.json -i lifted.json -i exact.json".to_owned();
    let folders = ["golden", "tests/programs/pairs"].map(|it| repository(it).read_dir().unwrap());
    for path in folders.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&path).unwrap();
        let spec: serde_json::Value = match path.extension().unwrap().to_str().unwrap() {
            "toml" => toml::from_str(&text).unwrap(),
            "json" => serde_json::from_str(&text).unwrap(),
            _ => continue,
        };
        let name = format!("{}.json", path.file_stem().unwrap().display());
        sandbox.write(&name, spec.to_string());
        validate += &format!(" -i {name}");
    }
    sandbox.run(&validate);

    for keys in [
        r#""comdt": true"#,
        r#""bytes": "00""#,
        r#""binding": "week""#,
        r#""align": -1"#,
        r#""code": "zz""#,
        r#""code": [{"call": "g", "jump": "g"}]"#,
        r#""code": [{"zeros": 1, "binding": "weak"}]"#,
        r#""code": [{"u8": "one"}]"#,
        r#""unwind": {"table": "t"}"#,
        r#""override": {"sh_link": 1}"#,
    ] {
        sandbox.write(
            "bad.json",
            format!(
                r#"{{"target": "arm", "item": [{{"kind": "function", "name": "f", {keys}}}]}}"#
            ),
        );
        assert_eq!(
            sandbox.attempt("/usr/bin/jsonschema schema.json -i bad.json").code,
            Some(1),
            "{keys}"
        );
    }
}

#[test]
#[ignore = "needs bash; run `cargo xtask test`"]
fn bash_completes_a_flag() {
    let sandbox = Sandbox::new();
    sandbox.write("probelf.bash", sandbox.run("probelf completions bash"));
    let script = ". ./probelf.bash; COMP_WORDS=(probelf emit --pro); COMP_CWORD=2; _probelf probelf --pro emit; echo $COMPREPLY";
    assert_eq!(succeed(sandbox.command("bash -c").arg(script)), "--probe-naming\n");
}

#[test]
#[ignore = "needs groff; run `cargo xtask test`"]
fn each_command_has_a_man_page_with_its_flags() {
    let sandbox = Sandbox::new();
    sandbox.run("probelf man man1");
    let shown =
        |page: &str| sandbox.run(&format!("groff -man -Tascii -P-cbou -rHY=0 man1/{page}.1"));

    let overview = shown("probelf");
    let commands = overview.lines().filter_map(|line| line.trim().strip_prefix("probelf-"));
    let commands = Vec::from_iter(commands.filter_map(|name| name.strip_suffix("(1)")));
    assert!(commands.contains(&"linker-script"), "{overview}");
    assert_eq!(sandbox.path("man1").read_dir().unwrap().count(), commands.len() + 1);
    for command in commands {
        let page = shown(&format!("probelf-{command}"));
        let help = sandbox.run(&format!("probelf {command} --help"));
        for flag in help.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(page.contains(flag), "{flag} is not in\n{page}");
        }
    }
}
