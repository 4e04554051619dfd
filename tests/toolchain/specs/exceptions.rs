//! Personality functions and exception tables, from specs and from the builder.

use probelf::{Access, Data, Function, IntegerKind, Object, Target, Unwind};

use crate::support::{Sandbox, assert_contains};

const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];

/// Prints the text that the table of the function that called `raise` points to.
const JUDGE: &str = "
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>
_Unwind_Reason_Code judge(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                          struct _Unwind_Exception *exception, struct _Unwind_Context *context) {
    puts(*(char **)_Unwind_GetLanguageSpecificData(context));
    exit(0);
}
#if __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void raise_it(void) {
    static struct _Unwind_Exception exception;
    _Unwind_RaiseException(&exception);
}
void guarded(void);
int main(void) { guarded(); return 1; }
";

/// The table comes first, and says nothing of where it goes.
fn copy(target: &str, text: &str) -> String {
    format!(
        "target = '{target}'\nitem = [
           {{ kind = 'data', name = 'table', bytes = [{{ address = 'text' }}] }},
           {{ kind = 'data', name = 'text', binding = 'local', bytes = [{{ string = '{text}' }}] }},
           {{ kind = 'function', name = 'guarded', comdat = true, code = [{{ call = 'raise_it' }}, 'ret'],
              unwind = {{ personality = 'judge', lsda = 'table' }} }},
         ]"
    )
}

#[test]
#[ignore = "needs LLVM 22, GCC and the linkers; run `cargo xtask test`"]
fn the_personality_gets_the_winning_table_in_programs_and_libraries() {
    let sandbox = Sandbox::new();
    ["first", "second"].iter().for_each(|it| sandbox.emit(it, &copy("x86_64", it)));
    sandbox.write("main.c", JUDGE);
    sandbox.run("gcc -ffunction-sections -c main.c");
    for linker in LINKERS {
        for flags in ["", "-Wl,--gc-sections"] {
            let link = format!("clang -fuse-ld={linker} -Wl,--fatal-warnings,-z,text {flags}");
            sandbox.run(&format!("{link} main.o first.o second.o -o program"));
            assert_eq!(sandbox.run("./program"), "first\n", "{link}");
            sandbox.run(&format!("{link} -shared second.o first.o -o library.so"));
            sandbox.run("gcc main.o ./library.so -o program");
            assert_eq!(sandbox.run("./program"), "second\n", "{link}");
        }
    }
    assert_eq!(sandbox.run("probelf check first.o second.o"), "");
}

#[test]
#[ignore = "needs LLVM 22, GCC and the linkers; run `cargo xtask test`"]
fn a_table_that_functions_share_outlives_one_of_them_and_a_relocatable_link() {
    let sandbox = Sandbox::new();
    let function = |name, keys, table| {
        let code = "code = [{ call = 'raise_it' }, 'ret']";
        format!(
            "{{ kind = 'function', name = '{name}', {keys} {code}, unwind = {{ personality = 'judge', lsda = '{table}' }} }}"
        )
    };
    let table = "{ kind = 'data', name = 't', binding = 'local', bytes = [
                   { address = 'text' }, { label = 'inner' }, { address = 'text' }, { label = 'text' }, { string = 'kept' }] }";
    let (loser, alias) = (
        function("loser", "comdat = true,", "t"),
        "{ kind = 'symbol', name = 'alias', alias-of = 'inner' }",
    );
    sandbox.emit("a", &format!("target = 'x86_64'\nitem = [{loser}, {table}]"));
    sandbox.emit(
        "b",
        &format!(
            "target = 'x86_64'\nitem = [{loser}, {}, {table}, {alias}]",
            function("guarded", "", "alias")
        ),
    );
    sandbox.emit(
        "c",
        &format!("target = 'x86_64'\nitem = [{}, {table}]", function("other", "", "inner")),
    );
    sandbox.run("mold -r c.o b.o -o merged.o");
    sandbox.write("main.c", JUDGE);
    for linker in LINKERS {
        // gold refuses any group that `mold -r` has written.
        for objects in
            ["a.o b.o", "merged.o"].into_iter().take(if linker == "gold" { 1 } else { 2 })
        {
            sandbox.run(&format!(
                "clang -fuse-ld={linker} -Wl,--gc-sections main.c {objects} -o program"
            ));
            assert_eq!(sandbox.run("./program"), "kept\n", "{linker} {objects}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22, cross compilers and qemu-user; run `cargo xtask test`"]
fn other_targets_find_them_too() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", JUDGE);
    for target in ["aarch64", "riscv64", "s390x", "i686"] {
        sandbox.emit("a", &copy(target, target));
        let (driver, emulator) = match target {
            "i686" => ("gcc -m32".to_owned(), String::new()),
            _ => (
                format!("{target}-linux-gnu-gcc"),
                format!("qemu-{target} -L /usr/{target}-linux-gnu"),
            ),
        };
        sandbox.run(&format!("{driver} -funwind-tables main.c a.o a.o -o program"));
        assert_eq!(sandbox.run(&format!("{emulator} ./program")).trim(), target);

        let lifted = super::lifted(&sandbox, "a.o");
        assert_contains(&lifted, "unwind = { personality = \"judge\", lsda = \"table\" }");
        assert!(!lifted.contains("eh_frame"), "{lifted}");
    }
}

#[test]
#[ignore = "needs LLVM 22, GCC and the linkers; run `cargo xtask test`"]
fn local_personalities_of_one_name_stay_apart() {
    let sandbox = Sandbox::new();
    for (name, target) in [("unused", "abort"), ("guarded", "judge")] {
        let items = format!(
            "{{ kind = 'function', name = '{name}', code = [{{ call = 'raise_it' }}, 'ret'],
                unwind = {{ personality = 'own', lsda = 'table' }} }},
             {{ kind = 'function', name = 'own', binding = 'local', code = [{{ jump = '{target}' }}] }},
             {{ kind = 'data', name = 'table', binding = 'local', bytes = [
                {{ address = 'text' }}, {{ label = 'text' }}, {{ string = 'apart' }}] }}"
        );
        sandbox.emit(name, &format!("target = 'x86_64'\nitem = [{items}]"));
    }
    sandbox.write("main.c", JUDGE);
    for linker in LINKERS {
        sandbox.run(&format!("clang -fuse-ld={linker} main.c unused.o guarded.o -o program"));
        assert_eq!(sandbox.run("./program"), "apart\n", "{linker}");
    }
}

/// `guarded` calls `may_throw`, and on an exception calls `cleaned_up` and lets it go on.
fn guarded_by_the_builder() -> Result<Vec<u8>, probelf::Error> {
    let mut object = Object::new(Target::X86_64);
    let names = ["guarded", "may_throw", "cleaned_up", "_Unwind_Resume", "__gxx_personality_v0"];
    let [guarded, may_throw, cleaned_up, resume, personality] =
        names.map(|it| object.symbol(it).unwrap());
    let [table, sites, sites_end, landing, end] =
        [(); 5].map(|()| object.distinct_symbol(".L").unwrap());

    let mut function = Function::new(guarded);
    let mut code = function.assembler(&mut object);
    code.bytes(&[0x53]).access(Access::Call, may_throw, 0)?.bytes(&[0x5b]).ret()?; // push and pop %rbx
    code.label(landing).bytes(&[0x48, 0x89, 0xc3]).access(Access::Call, cleaned_up, 0)?; // mov %rax, %rbx
    code.bytes(&[0x48, 0x89, 0xdf]).access(Access::Call, resume, 0)?.label(end); // mov %rbx, %rdi
    // After the first byte, the frame is 16 bytes away, and %rbx is at its bottom.
    let unwind = Unwind::default().rules(&[0x41, 0x0e, 16, 0x83, 2]);
    object.add_function(function.comdat().unwind(unwind.personality(personality).table(table)))?;

    // Each call site is its start, its length, its landing pad, and no action.
    let (mut data, leb) = (Data::new(table), IntegerKind::Uleb128);
    let mut bytes = data.assembler(&mut object);
    bytes.bytes(&[0xff, 0xff, 1]).distance(leb, sites, sites_end).label(sites);
    bytes
        .integer(leb, 0)?
        .distance(leb, guarded, landing)
        .distance(leb, guarded, landing)
        .integer(leb, 0)?;
    bytes
        .distance(leb, guarded, landing)
        .distance(leb, landing, end)
        .bytes(&[0, 0])
        .label(sites_end);
    object.add_data(data.exception_table_of(guarded))?;
    let streamed = object.to_bytes()?;
    assert_eq!(streamed, object.into_bytes()?);
    Ok(streamed)
}

#[test]
#[ignore = "needs LLVM 22, GCC and the linkers; run `cargo xtask test`"]
fn a_clean_up_from_the_builder_runs_while_an_exception_passes() {
    let sandbox = Sandbox::new();
    sandbox.write("a.o", guarded_by_the_builder().unwrap());
    assert_contains(&sandbox.run("llvm-readelf -g a.o"), ".gcc_except_table.guarded");
    assert_contains(&super::lifted(&sandbox, "a.o"), "rules = \"410e108302\"");
    sandbox.write(
        "main.cpp",
        r#"#include <cstdio>
           extern "C" void guarded();
           extern "C" void may_throw() { throw 7; }
           extern "C" void cleaned_up() { std::puts("cleaned up"); }
           int main() { try { guarded(); } catch (int thrown) { std::printf("caught %d\n", thrown); } }"#,
    );
    sandbox.run("g++ -c main.cpp");
    for linker in LINKERS {
        sandbox.run(&format!(
            "clang++ -fuse-ld={linker} -Wl,--gc-sections -shared a.o a.o -o library.so"
        ));
        for objects in ["a.o a.o", "./library.so"] {
            sandbox.run(&format!("clang++ -fuse-ld={linker} main.o {objects} -o program"));
            assert_eq!(sandbox.run("./program"), "cleaned up\ncaught 7\n", "{linker}");
        }
    }
}
