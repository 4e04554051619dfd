//! Each field that a spec can override, as llvm-readobj reads it back.

use crate::support::{Sandbox, assert_contains};

/// What llvm-readobj prints, on one line, of a comdat function with these further keys.
fn read_back(target: &str, top: &str, keys: &str, flags: &str) -> String {
    let sandbox = Sandbox::new();
    let function = "kind = 'function'\nname = 'f'\ncomdat = true\ncfg-hash = 1\n\
                    code = [{ probe = 1 }, { address = 'g' }]";
    sandbox.emit("a", &format!("target = '{target}'\n{top}\n[[item]]\n{function}\n{keys}"));
    let printed = sandbox.attempt(&format!("llvm-readobj {flags} a.o"));
    (printed.stdout + &printed.stderr).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn every_field_in_both_widths_and_byte_orders() {
    let section = "override = { sh-name = 1, sh-type = 7, sh-flags = 0x10, sh-addr = 0x11, \
                   sh-offset = 0x12, sh-size = 19, sh-link = 20, sh-info = 21, sh-addralign = 22, \
                   sh-entsize = 23 }";
    let symbol = "override = { st-name = 1, st-value = 2, st-size = 3, st-info = 0x16, \
                  st-other = 2, st-shndx = 0xfff1 }";
    let header = "override = { ei-osabi = 9, ei-abiversion = 2, e-type = 2, e-machine = 2, \
                  e-version = 3, e-entry = 4, e-phoff = 5, e-flags = 0, e-ehsize = 6, e-phentsize = 7 }";
    let relocation =
        |keys| format!("relocations = [{{ offset = 0, type = 0, symbol = 'f', {keys} }}]");
    let group = "[[item]]\nkind = 'section'\nname = '.group'\nsignature = 'k'\nmembers = [2, 999]";
    for target in ["x86_64", "s390x", "riscv32", "armeb"] {
        for (top, keys, flags, expected) in [
            (
                "",
                section,
                "-S",
                "Name: .strtab (1) Type: SHT_NOTE (0x7) Flags [ (0x10) SHF_MERGE (0x10) ] Address: 0x11 Offset: 0x12 Size: 19 Link: 20 Info: 21 AddressAlignment: 22 EntrySize: 23",
            ),
            (
                "",
                symbol,
                "-s",
                "Name: .strtab (1) Value: 0x2 Size: 3 Binding: Global (0x1) Type: TLS (0x6) Other [ (0x2) STV_HIDDEN (0x2) ] Section: Absolute",
            ),
            (header, "", "-h", "OS/ABI: FreeBSD (0x9) ABIVersion: 2"),
            (
                header,
                "",
                "-h",
                "Type: Executable (0x2) Machine: EM_SPARC (0x2) Version: 3 Entry: 0x4 ProgramHeaderOffset: 0x5",
            ),
            (header, "", "-h", "HeaderSize: 6 ProgramHeaderEntrySize: 7"),
            ("override.symtab.sh-info = 77", "", "-S", "Link: 1 Info: 77"),
            ("override.null-section.sh-addr = 0x77", "", "-S", "Address: 0x77"),
            ("", "override.group-flags = 0x100001", "-g", "(0x100001) Signature: f"),
            ("", "override.group.sh-entsize = 55", "-S", "AddressAlignment: 4 EntrySize: 55"),
            ("", "override.relocations.sh-info = 66", "-S", "Info: 66"),
            ("", "override.probes.sh-link = 88", "-S", "Link: 88 Info: 0 AddressAlignment: 1"),
            (
                "",
                "symbols = [{ name = 'l', override.st-size = 99 }]",
                "-s",
                "Size: 99 Binding: Local",
            ),
            ("", &relocation("override.r-offset = 0xabcd"), "-r", "0xABCD R_"),
            (
                "",
                &relocation("override.r-sym = 0x1234"),
                "-r",
                "unable to read an entry with index 4660",
            ),
            (
                "",
                "relocations = [{ offset = 0x999, type = 2, symbol = 'f', unchecked = true }]",
                "-r",
                "0x999 R_",
            ),
            ("", group, "-g", "Signature: k Section(s) in group [ .text (2) <?> (999) ]"),
        ] {
            assert_contains(&read_back(target, top, keys, flags), expected);
        }
    }
}
