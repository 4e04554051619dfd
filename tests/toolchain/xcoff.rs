//! XCOFF objects against clang's, as LLVM's tools read both, and under GNU ld. Nothing is run.

use std::collections::{BTreeMap, BTreeSet};

use object::{Object as _, ObjectSection, ObjectSymbol};

use crate::support::{Sandbox, assert_contains, installed_tool, repository, succeed};

const TARGETS: [(&str, usize); 2] = [("powerpc64-ibm-aix", 8), ("powerpc-ibm-aix", 4)];

/// Each block called `name` in llvm-readobj's output, as its keys and the first word of each value.
fn blocks(text: &str, name: &str) -> Vec<BTreeMap<String, String>> {
    let field = |line: &str| {
        let (key, value) = line.trim().split_once(':')?;
        Some((key.to_owned(), value.split_whitespace().next().unwrap_or_default().to_owned()))
    };
    let opening = format!(" {name} {{\n");
    text.split(&opening).skip(1).map(|block| block.lines().filter_map(field).collect()).collect()
}

fn number(text: &str) -> u64 {
    text.strip_prefix("0x")
        .map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
        .unwrap()
}

struct Csect {
    /// As in `foo[DS]`.
    name: String,
    addresses: std::ops::Range<u64>,
    attributes: String,
}

/// The symbols of a file by their indices, without the file's name and clang's empty `.text`.
fn symbols(sandbox: &Sandbox, file: &str) -> BTreeMap<u64, Csect> {
    let all = blocks(&sandbox.run(&format!("llvm-readobj --symbols {file}")), "Symbol");
    let named = all.iter().filter(|it| it.contains_key("SectionLen") && !it["Name"].is_empty());
    let csect = |symbol: &BTreeMap<String, String>| {
        let class = symbol["StorageMappingClass"].trim_start_matches("XMC_");
        let start = number(&symbol["Value (RelocatableAddress)"]);
        let mut keys = vec!["Section", "StorageClass", "Type", "SymbolType"];
        if class != "PR" {
            keys.extend(["SymbolAlignmentLog2", "SectionLen"]);
        }
        let csect = Csect {
            // clang puts the unit's name in those of a local function's counters.
            name: format!("{}[{class}]", symbol["Name"].replace("aix.c_", "")),
            addresses: start..start + number(&symbol["SectionLen"]),
            attributes: Vec::from_iter(keys.iter().map(|&key| &*symbol[key])).join(" "),
        };
        // The index that was read last is the auxiliary entry's.
        (number(&symbol["Index"]) - 1, csect)
    };
    named.map(csect).collect()
}

/// The bytes at `address` of a file's `.text` or `.data`, as a number.
fn read(file: &object::File, address: u64, size: usize) -> u64 {
    let bytes = file.sections().find_map(|it| it.data_range(address, size as u64).ok()?).unwrap();
    bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// A line for each symbol and each relocation, free of addresses. A relocation's line says how far
/// the value in its field is from what its symbols alone would give.
fn outline(sandbox: &Sandbox, name: &str) -> BTreeSet<String> {
    let (symbols, bytes) = (symbols(sandbox, name), sandbox.read(name));
    let file = object::File::parse(&bytes[..]).unwrap();
    let mut lines =
        BTreeSet::from_iter(symbols.values().map(|it| format!("{} {}", it.name, it.attributes)));
    let toc = symbols.values().find(|it| it.name == "TOC[TC0]").unwrap().addresses.start;
    let listing = sandbox.run(&format!("llvm-readobj --relocations --expand-relocs {name}"));
    let relocations = blocks(&listing, "Relocation");
    let targets = listing.lines().filter_map(|line| line.trim().strip_prefix("Symbol: "));
    for (relocation, target) in relocations.iter().zip(targets) {
        let to = &symbols[&number(target.rsplit_once('(').unwrap().1.trim_end_matches(')'))];
        let (address, bits) =
            (number(&relocation["Virtual Address"]), number(&relocation["Length"]));
        let home = symbols.values().find(|it| it.addresses.contains(&address)).unwrap();
        let stored = read(&file, address, bits.div_ceil(8) as usize);
        let (kind, start) = (&relocation["Type"], to.addresses.start);
        let excess = match &**kind {
            "R_RBR" => (stored & !3).wrapping_add(address).wrapping_sub(start),
            "R_TOC" => (stored + toc).wrapping_sub(start),
            "R_REF" => 0,
            _ if home.name == "__llvm_prf_data[RW]" => {
                let counters =
                    symbols.values().find(|it| it.name == "__llvm_prf_cnts[RW]").unwrap();
                stored.wrapping_add(home.addresses.start).wrapping_sub(counters.addresses.start)
            }
            _ => stored.wrapping_sub(start),
        } << (64 - bits)
            >> (64 - bits);
        let offset = if home.name.ends_with("[PR]") { 0 } else { address - home.addresses.start };
        let signed = &relocation["IsSigned"];
        lines.insert(format!(
            "{}+{offset}: {kind} {bits} {signed} {}+{excess:x}",
            home.name, to.name
        ));
    }
    lines
}

fn contents(sandbox: &Sandbox, file: &str, csect: &str) -> Vec<u8> {
    let found = symbols(sandbox, file).into_values().find(|it| it.name == csect).unwrap();
    let bytes = sandbox.read(file);
    let file = object::File::parse(&bytes[..]).unwrap();
    found.addresses.map(|address| read(&file, address, 1) as u8).collect()
}

/// `aix.toml` for one of the two targets.
fn spec(target: &str, pointer_size: usize) -> String {
    let spec = std::fs::read_to_string(repository("tests/programs/aix.toml")).unwrap();
    let pointer = format!("size = {pointer_size}, align = {pointer_size}");
    spec.replace("powerpc64-ibm-aix", target).replace("size = 8, align = 8", &pointer)
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn symbols_relocations_and_records_are_clang_s() {
    for (target, pointer_size) in TARGETS {
        let sandbox = Sandbox::new();
        sandbox.copy_program("aix.c");
        sandbox.run(&format!("clang --target={target} -ffunction-sections -fprofile-instr-generate -c aix.c -o theirs.o"));
        sandbox.emit("ours", &spec(target, pointer_size));

        // clang compresses its names into one block, and we write a block for each.
        let [ours, theirs] = ["ours.o", "theirs.o"].map(|file| {
            let lines = outline(&sandbox, file).into_iter();
            let without_size = |line: String| match line.starts_with("__llvm_prf_names") {
                true => line.rsplit_once(' ').unwrap().0.to_owned(),
                false => line,
            };
            Vec::from_iter(lines.map(without_size)).join("\n")
        });
        assert_contains(&ours, "__llvm_prf_cnts[RW]+0: R_REF 1 No __llvm_prf_data[RW]");
        similar_asserts::assert_eq!(ours, theirs);

        // The distance to the counters depends on the addresses, and was compared above.
        let [ours, theirs] = ["ours.o", "theirs.o"].map(|file| {
            let mut records = contents(&sandbox, file, "__llvm_prf_data[RW]");
            records
                .chunks_mut(32 + 4 * pointer_size)
                .for_each(|it| it[16..16 + pointer_size].fill(0));
            records
        });
        assert_eq!(ours, theirs);
        let names = contents(&sandbox, "ours.o", "__llvm_prf_names[RO]");
        assert_eq!(names, b"\x06\0shared\x0c\0aix.c:helper\x05\0entry");
        assert_contains(&sandbox.run("llvm-objdump --syms ours.o"), ".hidden limit");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn shared_sections_aliases_and_far_toc_entries() {
    let items = "item = [
        { kind = 'symbol', name = 'unit.c', type = 'file' },
        { kind = 'function', name = 'a', section = '.text', code = '48000001', binding = 'unique', relocations = [
            { offset = 0, type = 'R_RBR', symbol = 'b' }] },
        { kind = 'function', name = 'b', section = '.text', visibility = 'internal', code = '3c620000 e8630002 e8820000 4bfffffd', relocations = [
            { offset = 2, type = 'R_TOCU', symbol = 'v', addend = 8 },
            { offset = 6, type = 'R_TOCL', symbol = 'v', addend = 8 },
            { offset = 10, type = 'R_TOC', symbol = 'v' },
            { offset = 12, type = 'R_RBR', symbol = '.a' }] },
        { kind = 'symbol', name = 'c', alias-of = 'b' },
        { kind = 'data', name = 'distance', section = '.rodata.distance', size = 4, align = 4, relocations = [
            { offset = 0, type = 'R_REL_32', symbol = '.b' }] },
    ]";
    for (target, pointer_size) in TARGETS {
        let sandbox = Sandbox::new();
        sandbox.emit("a", &format!("target = '{target}'\n{items}"));
        let listing =
            sandbox.run("llvm-objdump --syms --disassemble --reloc --symbol-description a.o");
        let listing = Vec::from_iter(listing.split_whitespace()).join(" ");
        for part in [
            "bl 0x10 <.",
            "bl 0x0 <.",
            &format!("lwa 3, {pointer_size}(3)"),
            "ld 4, 0(2)",
            "v+8[TE]",
            "v[TC]",
        ] {
            assert_contains(&listing, part);
        }
        assert_eq!(contents(&sandbox, "a.o", "distance[RO]"), (-16_i32).to_be_bytes());

        let text = sandbox.run("llvm-readobj --symbols a.o");
        assert_contains(&text, "Name: unit.c");
        let labels = blocks(&text, "Symbol")
            .into_iter()
            .filter(|it| it.contains_key("ContainingCsectSymbolIndex"));
        let labels = labels.map(|it| {
            ["Name", "StorageClass", "Type", "StorageMappingClass"].map(|key| &*it[key]).join(" ")
        });
        let expected = [
            ".a C_WEAKEXT 0x0 XMC_PR",
            ".b C_EXT 0x1000 XMC_PR",
            ".c C_EXT 0x0 XMC_PR",
            "c C_EXT 0x0 XMC_DS",
        ];
        assert_eq!(Vec::from_iter(labels), expected);
    }
}

/// A unit whose `caller` calls the weak `shared`, which has this many counters.
fn unit(target: &str, caller: &str, counters: u32) -> String {
    let function = |name: &str, keys: &str| {
        format!(
            "[[item]]\nkind = 'function'\nname = '{name}'\ncfg-hash = {counters}\ncounters = {counters}\n{keys}\n\
             code = '80620000 48000001 60000000 4e800020'\nrelocations = [\n\
             {{ offset = 2, type = 'R_TOC', symbol = '__profc_{name}' }},\n\
             {{ offset = 4, type = 'R_RBR', symbol = 'shared' }}]\n"
        )
    };
    format!("target = '{target}'\n{}{}", function("shared", "comdat = true"), function(caller, ""))
}

#[test]
#[ignore = "needs GNU ld for AIX; run `cargo xtask aix`"]
fn on_request_each_record_of_two_weak_copies_points_to_its_own_counters() {
    let linker = installed_tool("PROBELF_AIX_LD", "aix-ld");
    for (target, pointer_size) in TARGETS {
        let sandbox = Sandbox::new();
        sandbox.emit("a", &unit(target, "first", 2));
        sandbox.emit("b", &unit(target, "second", 3));
        sandbox.write("exports", "second\nshared\n");
        let arguments =
            format!("-b{} -bgc -e first -bE:exports a.o b.o -o program", pointer_size * 8);
        succeed(sandbox.command("env").arg(&linker).args(arguments.split(' ')));

        let bytes = sandbox.read("program");
        let file = object::File::parse(&bytes[..]).unwrap();
        let addresses = |name: &str| {
            let found = file.symbols().filter(|it| it.name() == Ok(name) && !it.is_undefined());
            Vec::from_iter(found.map(|it| it.address()))
        };
        let [counters, records, names] =
            ["cnts", "data", "names"].map(|it| addresses(&format!("__llvm_prf_{it}")));
        assert_eq!([counters.len(), records.len(), names.len()], [2; 3]);

        let (record_size, mask) =
            (32 + 4 * pointer_size as u64, u64::MAX >> (64 - 8 * pointer_size));
        let counters_of =
            |record: u64| record.wrapping_add(read(&file, record + 16, pointer_size)) & mask;
        // Where a function's first instruction leads: through its descriptor's TOC to an entry.
        let counters_used_by = |function: &str| {
            let descriptor = addresses(function)[0];
            let [code, toc] =
                [0, pointer_size as u64].map(|at| read(&file, descriptor + at, pointer_size));
            read(
                &file,
                toc.wrapping_add_signed((read(&file, code + 2, 2) as i16).into()),
                pointer_size,
            )
        };
        for (unit, (caller, count)) in [("first", 2), ("second", 3)].into_iter().enumerate() {
            assert_eq!(read(&file, records[unit] + 8, 8), count);
            assert_eq!(counters_of(records[unit]), counters[unit]);
            assert_eq!(counters_of(records[unit] + record_size), counters[unit] + 8 * count);
            assert_eq!(counters_used_by(caller), counters[unit] + 8 * count);

            let call = addresses(&format!(".{caller}"))[0] + 4;
            let distance = ((read(&file, call, 4) as i32) << 6 >> 6) & !3;
            assert_eq!(call.wrapping_add_signed(distance.into()), addresses(".shared")[0]);
        }
        assert_eq!(counters_used_by("shared"), counters[0]);
    }
}
