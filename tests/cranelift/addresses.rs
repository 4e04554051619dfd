//! Addresses that cranelift-object cannot relocate: in s390x libraries, and on Windows for AArch64.

use probelf::cranelift::ObjectModule;
use probelf::cranelift::codegen::isa;
use probelf::cranelift::codegen::settings::{self, Configurable};
use probelf::cranelift::module::{DataDescription, Linkage, Module};
use probelf::cranelift::optimize::OptimizingModule;

use crate::harness::*;
use crate::support::Sandbox;

/// Some need more than an instruction has room for.
const OFFSETS: [i64; 6] = [0, 3, -8, 0x1_2345, 0x20_0001, -0x1_2345_6788];
const ITEMS: [&str; 3] = ["exported", "hidden", "imported"];

/// Defines `fill`, which stores in its argument the address of each variable plus each offset, then
/// those of `own`, `theirs` and `ceil`, and then the sum of `exported`, `own()` and `theirs()`.
fn define_unit(module: &mut impl Module, is_near: bool) {
    let own = "function %own() -> i64 { block0: v0 = iconst.i64 30 \n return v0 }";
    add(module, Linkage::Export, own);
    import(module, "theirs", "() -> i64");
    for (name, linkage) in
        ITEMS.into_iter().zip([Linkage::Export, Linkage::Hidden, Linkage::Import])
    {
        let (id, mut data) =
            (module.declare_data(name, linkage, true, false).unwrap(), DataDescription::new());
        data.define(Box::new([0; 8]));
        data.set_align(8);
        if linkage != Linkage::Import {
            module.define_data(id, &data).unwrap();
        }
    }
    let near = |is_own: bool| if is_near && is_own { "colocated" } else { "" };
    let (mut preamble, mut values) = (String::new(), Vec::new());
    for (item, offset) in (0..3).flat_map(|item| OFFSETS.map(|offset| (item, offset))) {
        let is_near = near(item < 2 && i32::try_from(offset).is_ok());
        preamble += &format!("gv{} = symbol {is_near} userextname{item}{offset:+}\n", values.len());
        values.push(format!("symbol_value.i64 gv{}", values.len()));
    }
    values.extend((0..3).map(|it| format!("func_addr.i64 fn{it}")));
    let last = 8 * values.len();
    let store = |(at, value)| format!("v{} = {value}\nstore v{0}, v0+{}\n", at + 10, 8 * at);
    let mut function = parse(&format!(
        "function %fill(i64) {{
             {preamble} fn0 = {} u0:0() -> i64 \n fn1 = u0:1() -> i64 \n fn2 = %CeilF64(f64) -> f64
         block0(v0: i64):
             {} v1 = load.i64 notrap aligned v10 \n v2 = call fn0() \n v3 = call fn1()
             v4 = iadd v1, v2 \n v5 = iadd v4, v3 \n store v5, v0+{last} \n return
         }}",
        near(true),
        String::from_iter(values.iter().enumerate().map(store)),
    ));
    name_variables(&mut function);
    let id = declare(module, Linkage::Export, &function);
    define(module, id, function);
}

/// Makes `userextnameN` of each global value mean the module's variable N.
fn name_variables(function: &mut probelf::cranelift::codegen::ir::Function) {
    use probelf::cranelift::codegen::ir::{ExternalName, GlobalValueData, UserExternalName};
    let names =
        [0, 1, 2].map(|it| function.declare_imported_user_function(UserExternalName::new(1, it)));
    for value in function.global_values.values_mut() {
        if let GlobalValueData::Symbol { name: ExternalName::User(name), .. } = value {
            *name = names[name.as_u32() as usize];
        }
    }
}

/// A C function `wrong`, which returns the number of the first wrong result of `fill`, or 0.
fn judge(hidden: &str) -> String {
    let offsets = OFFSETS.map(|it| format!("{it}LL")).join(", ");
    format!(
        "extern long long exported, hidden;
         long long imported, own(void);
         long long theirs(void) {{ return 400; }}
         double ceil(double it) {{ return it; }}
         void fill(long long *);
         int wrong(void) {{
             static const long long offsets[] = {{{offsets}}};
             long long got[22];
             exported = 2;
             fill(got);
             long long items[] = {{(long long)&exported, {hidden}, (long long)&imported}};
             for (int at = 0; at < 18; at++)
                 if (got[at] != items[at / 6] + offsets[at % 6]) return at + 1;
             return got[18] != (long long)own ? 19 : got[19] != (long long)theirs ? 20
                 : got[20] != (long long)ceil ? 21 : got[21] != 432 ? 22 : 0;
         }}"
    )
}

#[test]
#[ignore = "needs LLVM 22, a cross compiler and qemu-user; run `cargo xtask test`"]
fn an_s390x_library_needs_no_text_relocations() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", judge("got[6]") + "int main(void) { return wrong(); }");
    let module = |has_probes| {
        let mut builder = builder(isa("s390x", &[]), "unit");
        builder.probes(has_probes);
        ObjectModule::new(builder)
    };
    let plain = |is_near, has_probes| {
        let mut module = module(has_probes);
        define_unit(&mut module, is_near);
        module.finish().emit().unwrap()
    };
    let mut optimizing = OptimizingModule::new(module(true));
    define_unit(&mut optimizing, true);
    let optimized = optimizing.finish().unwrap().0.finish().emit().unwrap();
    for object in [plain(false, true), plain(true, true), plain(true, false), optimized] {
        sandbox.write("unit.o", object);
        for linker in ["ld.lld", "s390x-linux-gnu-ld", "s390x-linux-gnu-ld.gold", "mold"] {
            sandbox.run(&format!("{linker} --fatal-warnings -shared -z text unit.o -o library.so"));
            link(&sandbox, "s390x", "gcc", "-fno-builtin main.c ./library.so");
            run(&sandbox, "s390x");
        }
        link(&sandbox, "s390x", "gcc", "-fno-builtin main.c unit.o");
        run(&sandbox, "s390x");
    }
}

/// Maps the sections of a PE file at its preferred address, and calls its entry point.
const LOADER: &str = r#"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
static char file[1 << 16];
#define AT(type, offset) (*(type *)(file + (offset)))
int main(void) {
    fread(file, 1, sizeof file, fopen("image.exe", "rb"));
    int header = AT(int, 0x3c), optional = header + 24, section = optional + AT(short, header + 20);
    char *base = mmap(AT(void *, optional + 24), AT(int, optional + 56), 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    for (int left = AT(short, header + 6); left--; section += 40)
        memcpy(base + AT(int, section + 12), file + AT(int, section + 20), AT(int, section + 16));
    return ((int (*)(void))(base + AT(int, optional + 16)))();
}
"#;

#[test]
#[ignore = "needs LLVM 22, a cross compiler and qemu-user; run `cargo xtask test`"]
fn windows_code_for_aarch64_gets_the_right_addresses() {
    let (sandbox, triple) = (Sandbox::new(), "aarch64-pc-windows-msvc");
    sandbox.write("loader.c", LOADER);
    link(&sandbox, "aarch64", "gcc", "loader.c");
    sandbox.write("judge.c", judge("(long long)&hidden") + "int _fltused;");
    sandbox.run(&format!("clang --target={triple} -fno-builtin -c judge.c -o judge.obj"));
    for (is_pic, is_near) in [("true", true), ("true", false), ("false", true), ("false", false)] {
        let mut flags = settings::builder();
        flags.set("is_pic", is_pic).unwrap();
        let isa = isa::lookup_by_name(triple).unwrap().finish(settings::Flags::new(flags)).unwrap();
        let mut module = ObjectModule::new(builder(isa, "unit"));
        define_unit(&mut module, is_near);
        sandbox.write("unit.obj", module.finish().emit().unwrap());
        let options = "/WX /entry:wrong /subsystem:console /nodefaultlib /base:0x140000000";
        sandbox.run(&format!("lld-link {options} judge.obj unit.obj /out:image.exe"));
        run(&sandbox, "aarch64");
    }
}
