//! A small linked file with probes, written without a linker.
//!
//! | Address | Function | Probes |
//! |---|---|---|
//! | 0x401000 | `main` | block 1 |
//! | 0x401010 | | block 2 |
//! | 0x401014 | | call 4 |
//! | 0x401030 | | block 1 of `helper`, inlined at call 5 |
//! | 0x401038 | | block 3 |
//! | 0x401040 | `leaf` | block 1 |
//! | 0x401048 | | block 2 |
//! | 0x401060 | `bare`, up to 0x401070 | none |

use probelf::Guid;

/// The address of the code, which is at 0x1000 in the file.
pub const CODE: u64 = 0x40_1000;

#[derive(Clone, Copy)]
pub struct Demo<'a> {
    pub is_pie: bool,
    pub build_id: Option<[u8; 20]>,
    /// Of `main`, `leaf` and `helper`, whose checksums are 1, 2 and 3.
    pub names: [&'a [u8]; 3],
    /// Added to every index but 1.
    pub index_shift: u32,
}

pub const DEMO: Demo =
    Demo { is_pie: false, build_id: None, names: [b"main", b"leaf", b"helper"], index_shift: 0 };
pub const PIE: Demo = Demo { is_pie: true, ..DEMO };

/// Little-endian fields, each a value and a size.
fn fields(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
}

fn uleb(value: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    leb128::write::unsigned(&mut bytes, value.into()).unwrap();
    bytes
}

impl Demo<'_> {
    fn probes(&self) -> Vec<u8> {
        let [main, leaf, helper] = self.names.map(|name| Guid::of(name).0.to_le_bytes().to_vec());
        let index = |index| uleb(if index == 1 { 1 } else { index + self.index_shift });
        let probe = |number, kind: u8, distance: i8| {
            [index(number), vec![0x80 | kind, distance as u8 & 0x7f]].concat()
        };
        let own = [probe(1, 0, 0), probe(2, 0, 0x10), probe(4, 2, 4), probe(3, 0, 0x24)].concat();
        let inlined = [index(5), helper, vec![1, 0], probe(1, 0, -8)].concat();
        [main, vec![4, 1], own, inlined, leaf, vec![2, 0], probe(1, 0, 0), probe(2, 0, 8)].concat()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let descriptors = self.names.iter().zip(1..).flat_map(|(name, hash)| {
            let start = fields(&[(Guid::of(name).0, 8), (hash, 8)]);
            [start, uleb(name.len() as u32), name.to_vec()].concat()
        });
        let mut strings = vec![0];
        let mut string = |text: &[u8]| {
            strings.extend([text, b"\0"].concat());
            (strings.len() - text.len() - 1) as u64
        };
        let mut symbols = vec![0; 24];
        let [main, leaf, _] = self.names;
        for (name, at, size) in [(main, 0, 0x40), (leaf, 0x40, 0x20), (b"bare", 0x60, 0x10)] {
            symbols.extend(fields(&[
                (string(name), 4),
                (0x12, 2),
                (1, 2),
                (CODE + at, 8),
                (size, 8),
            ]));
        }
        let note = self.build_id.map_or(Vec::new(), |id| {
            [&fields(&[(4, 4), (20, 4), (3, 4)])[..], b"GNU\0", &id].concat()
        });
        let names = [".text", ".pseudo_probe", ".pseudo_probe_desc", ".note", ".symtab", ".strtab"];
        let names = names.map(|name| string(name.as_bytes()));
        let contents =
            [vec![0x90; 0x70], self.probes(), descriptors.collect(), note, symbols, strings];

        let (mut file, mut headers) = (vec![0; 0x1000], vec![0; 64]);
        for ((name, kind), bytes) in names.into_iter().zip([1, 1, 1, 7, 2, 3]).zip(contents) {
            let (flags, address) = if name == names[0] { (6, CODE) } else { (0, 0) };
            let (link, info, entry) = if kind == 2 { (6, 1, 24) } else { (0, 0, 0) };
            let (offset, size) = (file.len() as u64, bytes.len() as u64);
            headers.extend(fields(&[(name, 4), (kind, 4), (flags, 8), (address, 8), (offset, 8)]));
            headers.extend(fields(&[(size, 8), (link, 4), (info, 4), (4, 8), (entry, 8)]));
            file.extend(bytes);
            file.resize(file.len().next_multiple_of(8), 0);
        }
        let kind = if self.is_pie { 3 } else { 2 };
        let start = [
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
            fields(&[
                (kind, 2),
                (62, 2),
                (1, 4),
                (CODE, 8),
                (64, 8),
                (file.len() as u64, 8),
                (0, 4),
            ]),
            fields(&[64, 56, 1, 64, 7, 6].map(|value| (value, 2))),
            // The one segment.
            fields(&[(1, 4), (5, 4)]),
            fields(&[0x1000, CODE, CODE, 0x70, 0x70, 0x1000].map(|value| (value, 8))),
        ];
        file[..120].copy_from_slice(&start.concat());
        [file, headers].concat()
    }
}
