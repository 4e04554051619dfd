//! The workload, spelled for each contender.
//!
//! Each function is comdat, and has a 60-byte mangled name, 128 bytes of code, 4 relocations and 8
//! probes. Three of the probes are of two inlined helpers, one within the other.

use std::fmt::Write;

use object::write as model;
use object::{SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf};
use probelf::{
    CfgHash, Function, Guid, Inlinee, Object, Probe, ProbeKind, Relocation, RelocationType, Target,
};

const HELPERS: usize = 64;
const IMPORTS: usize = 16;
const CODE: [u8; 128] = [0x90; 128];
const RELOCATION_OFFSETS: [u32; 4] = [17, 49, 81, 113];
const CALL_SITES: [u32; 2] = [6, 2];

/// Each probe with its inline depth, in the order of the code.
const PROBES: [(Probe, usize); 8] = [
    (Probe::block(1, 0), 0),
    (Probe::new(ProbeKind::DirectCall, 5, 16), 0),
    (Probe::block(1, 24), 1),
    (Probe::block(1, 32), 2),
    (Probe::block(3, 40), 1),
    (Probe::block(2, 64), 0),
    (Probe::block(3, 96), 0),
    (Probe::block(4, 120), 0),
];

pub struct Workload {
    /// The functions' names, then the imports', then the helpers'.
    pub names: Vec<String>,
    functions: usize,
}

fn hash(name: usize) -> CfgHash {
    CfgHash(0x2_0000_0000_0000 + name as u64)
}

impl Workload {
    pub fn new(functions: usize) -> Self {
        let name =
            |number| format!("_ZN8workload10containers7Mapping16member_{number:09}IlEEvRKT_m");
        let names: Vec<_> = (0..functions + IMPORTS + HELPERS).map(name).collect();
        assert_eq!(names[0].len(), 60);
        Self { names, functions }
    }

    /// A neighbour, two functions from anywhere in the object, and an import.
    fn callees(&self, function: usize) -> [usize; 4] {
        let count = self.functions;
        [
            (function + 1) % count,
            function * 7919 % count,
            function * 104_729 % count,
            count + function % IMPORTS,
        ]
    }

    fn all_helpers(&self) -> std::ops::Range<usize> {
        self.functions + IMPORTS..self.names.len()
    }

    /// Positions among the helpers, outermost first.
    fn helpers(function: usize) -> [usize; 2] {
        [function % HELPERS, (function + 1) % HELPERS]
    }

    fn helper_guids(&self) -> Vec<Guid> {
        self.names[self.all_helpers()].iter().map(Guid::of).collect()
    }

    pub fn with_probelf(&self) -> Result<Object, probelf::Error> {
        let mut object = Object::new(Target::X86_64);
        let mut symbols = Vec::with_capacity(self.functions + IMPORTS);
        for name in &self.names[..self.functions + IMPORTS] {
            symbols.push(object.symbol(name)?);
        }
        let guids = self.helper_guids();
        let mut function = Function::new(symbols[0]);
        for number in 0..self.functions {
            function.reset(symbols[number]).comdat().code(&CODE).cfg_hash(hash(number));
            for (offset, callee) in RELOCATION_OFFSETS.into_iter().zip(self.callees(number)) {
                let plt32 = RelocationType(elf::R_X86_64_PLT32.0);
                function.relocation(Relocation::new(offset, plt32, symbols[callee], -4));
            }
            let helpers = Self::helpers(number);
            let stack = [0, 1]
                .map(|at| Inlinee { function: guids[helpers[at]], call_site: CALL_SITES[at] });
            for (probe, depth) in PROBES {
                function.inlined_probe(probe, &stack[..depth]);
            }
            object.add_function(&function)?;
        }
        for helper in self.all_helpers() {
            object.add_descriptor(&self.names[helper], hash(helper))?;
        }
        Ok(object)
    }

    /// The nearest that `object::write::Object` comes: it links no probe section to its code, and
    /// leaves relocations out of their groups.
    pub fn with_object_crate(&self) -> anyhow::Result<model::Object<'_>> {
        use object::{Architecture, BinaryFormat, Endianness};
        let mut object =
            model::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
        let symbol = |name: Vec<u8>, kind, scope, section| model::Symbol {
            name,
            value: 0,
            size: 0,
            kind,
            scope,
            weak: scope == SymbolScope::Dynamic,
            section,
            flags: SymbolFlags::None,
        };
        let undefined = |name: &String| {
            symbol(
                name.clone().into(),
                SymbolKind::Text,
                SymbolScope::Dynamic,
                model::SymbolSection::Undefined,
            )
        };
        let names = self.names[..self.functions + IMPORTS].iter();
        let symbols: Vec<_> = names.map(|name| object.add_symbol(undefined(name))).collect();
        let comdat =
            |symbol, sections| model::Comdat { kind: object::ComdatKind::Any, symbol, sections };
        let guids = self.helper_guids();

        for number in (0..self.functions).chain(self.all_helpers()) {
            let name = &self.names[number];
            let guid = Guid::of(name);
            if number < self.functions {
                let text = object.add_subsection(model::StandardSection::Text, name.as_bytes());
                object.add_symbol_data(symbols[number], text, &CODE, 16);
                for (offset, callee) in RELOCATION_OFFSETS.into_iter().zip(self.callees(number)) {
                    let flags = object::RelocationFlags::Elf { r_type: elf::R_X86_64_PLT32 };
                    let (offset, symbol) = (offset.into(), symbols[callee]);
                    object.add_relocation(
                        text,
                        model::Relocation { offset, symbol, addend: -4, flags },
                    )?;
                }
                let probes =
                    object.add_section(Vec::new(), b".pseudo_probe".into(), SectionKind::Other);
                let [outer, inner] = Self::helpers(number).map(|helper| guids[helper]);
                object.set_section_data(probes, encoded_probes([guid, outer, inner])?, 1);
                object.add_comdat(comdat(symbols[number], vec![text, probes]));
            }
            let section =
                object.add_section(Vec::new(), b".pseudo_probe_desc".into(), SectionKind::Other);
            object.set_section_data(section, encoded_descriptor(guid, hash(number), name), 1);
            let signature = [b".pseudo_probe_desc_", name.as_bytes()].concat();
            let place = model::SymbolSection::Section(section);
            let signature = object.add_symbol(symbol(
                signature,
                SymbolKind::Label,
                SymbolScope::Compilation,
                place,
            ));
            object.add_comdat(comdat(signature, vec![section]));
        }
        Ok(object)
    }

    /// The nearest that faerie comes. It has no groups, so all probes share one section, and all
    /// descriptors another. Its object is therefore much smaller.
    pub fn with_faerie(&self) -> anyhow::Result<faerie::Artifact> {
        use faerie::{Decl, Link, Reloc};
        let triple = "x86_64-unknown-linux-gnu".parse().map_err(|it| anyhow::anyhow!("{it}"))?;
        let mut artifact = faerie::Artifact::new(triple, "unit".into());
        for name in &self.names[..self.functions] {
            artifact.declare_with(name, Decl::function().weak(), CODE.to_vec())?;
        }
        for name in &self.names[self.functions..][..IMPORTS] {
            artifact.declare(name, Decl::function_import())?;
        }
        let (guids, mut probes, mut descriptors) = (self.helper_guids(), Vec::new(), Vec::new());
        for number in (0..self.functions).chain(self.all_helpers()) {
            let (name, guid) = (&self.names[number], Guid::of(&self.names[number]));
            descriptors.extend(encoded_descriptor(guid, hash(number), name));
            if number < self.functions {
                for (offset, callee) in RELOCATION_OFFSETS.into_iter().zip(self.callees(number)) {
                    let link = Link { from: name, to: &self.names[callee], at: offset.into() };
                    artifact
                        .link_with(link, Reloc::Raw { reloc: elf::R_X86_64_PLT32.0, addend: -4 })?;
                }
                let [outer, inner] = Self::helpers(number).map(|helper| guids[helper]);
                probes.extend(encoded_probes([guid, outer, inner])?);
            }
        }
        for (name, bytes) in [(".pseudo_probe", probes), (".pseudo_probe_desc", descriptors)] {
            artifact.declare_with(name, Decl::section(faerie::SectionKind::Debug), bytes)?;
        }
        Ok(artifact)
    }

    /// As a spec in JSON and in TOML.
    pub fn specs(&self) -> [String; 2] {
        [":", " = "].map(|is| {
            let json = is == ":";
            let pairs = |pairs: &[(&str, String)], between: &str| {
                let quote = if json { "\"" } else { "" };
                let spelled =
                    pairs.iter().map(|(key, value)| format!("{quote}{key}{quote}{is}{value}"));
                spelled.collect::<Vec<_>>().join(between)
            };
            let list = |tables: &mut dyn Iterator<Item = Vec<(&str, String)>>| {
                format!(
                    "[{}]",
                    tables
                        .map(|table| format!("{{{}}}", pairs(&table, ",")))
                        .collect::<Vec<_>>()
                        .join(",")
                )
            };
            let item = |number: usize| {
                let mut keys = vec![
                    ("name", format!("{:?}", self.names[number])),
                    ("cfg-hash", hash(number).0.to_string()),
                ];
                if number >= self.functions {
                    keys.push(("kind", "\"descriptor\"".into()));
                } else {
                    keys.extend([
                        ("kind", "\"function\"".into()),
                        ("comdat", "true".into()),
                        ("code", format!("\"{}\"", "90".repeat(CODE.len()))),
                        ("relocations", list(&mut self.relocation_tables(number))),
                        ("probes", list(&mut self.probe_tables(number))),
                    ]);
                }
                pairs(&keys, if json { "," } else { "\n" })
            };
            let items: Vec<_> = (0..self.functions).chain(self.all_helpers()).map(item).collect();
            match json {
                true => {
                    format!("{{\"target\":\"x86_64\",\"item\":[\n{{{}}}]}}\n", items.join("},\n{"))
                }
                false => format!("target = \"x86_64\"\n[[item]]\n{}\n", items.join("\n[[item]]\n")),
            }
        })
    }

    fn relocation_tables(&self, function: usize) -> impl Iterator<Item = Vec<(&str, String)>> {
        RELOCATION_OFFSETS.into_iter().zip(self.callees(function)).map(|(offset, callee)| {
            let (kind, symbol) = ("\"R_X86_64_PLT32\"".into(), format!("{:?}", self.names[callee]));
            vec![
                ("offset", offset.to_string()),
                ("type", kind),
                ("symbol", symbol),
                ("addend", "-4".into()),
            ]
        })
    }

    fn probe_tables(&self, function: usize) -> impl Iterator<Item = Vec<(&str, String)>> {
        let [outer, inner] =
            Self::helpers(function).map(|helper| self.all_helpers().start + helper);
        let path = [function, outer, inner].map(|name| &self.names[name]);
        PROBES.into_iter().map(move |(probe, depth)| {
            let mut keys =
                vec![("index", probe.index.to_string()), ("offset", probe.offset.to_string())];
            keys.extend(
                (probe.kind != ProbeKind::Block).then(|| ("type", "\"direct-call\"".into())),
            );
            if depth > 0 {
                let stack: Vec<_> =
                    (0..depth).map(|at| format!("{}:{}", path[at], CALL_SITES[at])).collect();
                keys.extend([
                    ("function", format!("{:?}", path[depth])),
                    ("inlined-at", format!("{stack:?}")),
                ]);
            }
            keys
        })
    }

    /// For llvm-mc.
    pub fn assembly(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        let guids = self.helper_guids();
        for (number, name) in self.names[..self.functions].iter().enumerate() {
            writeln!(text, ".section .text.{name},\"axG\",@progbits,{name},comdat\n.p2align 4")?;
            writeln!(text, ".weak {name}\n.type {name},@function\n.size {name},128\n{name}:")?;
            let [outer, inner] = Self::helpers(number).map(|helper| guids[helper]);
            let path = [Guid::of(name), outer, inner];
            let mut events = Vec::new();
            for (Probe { index, offset, kind, .. }, depth) in PROBES {
                let stack: String =
                    (0..depth).map(|at| format!(" @ {}:{}", path[at], CALL_SITES[at])).collect();
                events.push((
                    offset,
                    0,
                    format!(".pseudoprobe {} {index} {} 0{stack} {name}", path[depth], kind as u8),
                ));
            }
            for (offset, callee) in RELOCATION_OFFSETS.into_iter().zip(self.callees(number)) {
                events.push((offset - 1, 5, format!("call {}", self.names[callee])));
            }
            events.sort();
            let mut position = 0;
            for (offset, size, line) in events.into_iter().chain([(128, 0, String::new())]) {
                if offset > position {
                    writeln!(text, ".ascii \"{}\"", "A".repeat((offset - position) as usize))?;
                }
                writeln!(text, "{line}")?;
                position = offset + size;
            }
        }
        for number in (0..self.functions).chain(self.all_helpers()) {
            if number == self.all_helpers().start {
                writeln!(text, ".section .note.GNU-stack,\"\",@progbits")?;
            }
            let name = &self.names[number];
            writeln!(
                text,
                ".section .pseudo_probe_desc,\"GR\",@progbits,.pseudo_probe_desc_{name},comdat"
            )?;
            writeln!(
                text,
                ".quad {}\n.quad {}\n.byte 60\n.ascii \"{name}\"",
                Guid::of(name),
                hash(number)
            )?;
        }
        Ok(text)
    }
}

fn encoded_descriptor(guid: Guid, hash: CfgHash, name: &str) -> Vec<u8> {
    [&guid.0.to_le_bytes()[..], &hash.0.to_le_bytes(), &[60], name.as_bytes()].concat()
}

/// The probes of a function and its two helpers, encoded with the tree's shape known in advance.
fn encoded_probes(path: [Guid; 3]) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(64);
    let mut previous = 0;
    for (depth, guid) in path.into_iter().enumerate() {
        let probes = || PROBES.iter().filter(|probe| probe.1 == depth).map(|probe| probe.0);
        bytes.extend(depth.checked_sub(1).map(|caller| CALL_SITES[caller] as u8));
        bytes.extend(guid.0.to_le_bytes());
        bytes.extend([probes().count() as u8, u8::from(depth < 2)]);
        for probe in probes() {
            bytes.extend([probe.index as u8, 0x80 | probe.kind as u8]);
            leb128::write::signed(&mut bytes, i64::from(probe.offset) - previous)?;
            previous = probe.offset.into();
        }
    }
    Ok(bytes)
}
