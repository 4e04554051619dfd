//! Asks mold which files it loaded.
//!
//! mold's `--trace` lists every member of every archive, and its map lists only the sections that are in
//! the output. So the link is run once more, with nothing dropped or folded, and with errors made
//! harmless. A file of the trace was loaded if that map has it:
//!
//! ```text
//! trace: lib.a(used.o)        0x1740   11   16         lib.a(used.o):(.text)
//! trace: lib.a(unused.o)      0x1740    0    0                 function
//! ```
//!
//! A lost definition stops mold even so, before it writes the map. The trace is then all there is,
//! and the checker replays mold's choice among the members.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;

use bstr::ByteSlice;
use object::{Object, ObjectSymbol};

use super::command::{LinkCommand, valued};
use super::members::{Archives, Loaded, Source, is_lto};
use super::trace::{self, Named};

pub fn loaded(command: &LinkCommand, archives: &mut Archives) -> anyhow::Result<Vec<Loaded>> {
    let (output, map) = (command.scratch().join("again"), command.scratch().join("map"));
    let run = |options: &[&str], last: OsString| {
        let options = options.iter().map(Into::into).chain([last]).collect();
        anyhow::Ok(trace::read(&command.run_with(&output, options)?.stdout, command.scratch()).0)
    };
    let options =
        ["--trace", "--noinhibit-exec", "--no-gc-sections", "--icf=none", "--no-demangle"];
    let mut trace = run(&options, valued("Map", &map))?;
    let map = crate::cli::files::mapped(&map).ok().filter(|map| !map.is_empty());
    // mold loses the end of its trace if it crashes, and with `-r`. A missing file makes it stop in good
    // order, once it has read all that the command names.
    if map.is_none() || ["r", "relocatable"].iter().any(|name| command.words().has(name)) {
        trace = run(&["--trace"], command.scratch().join("missing").into())?;
    }
    match map {
        Some(map) => in_map(&trace, &map, archives),
        None => offered(&trace, command, archives),
    }
}

/// Each file of the trace with its bytes. Members of one name are listed in their archive's order.
fn sources<'t>(trace: &'t [Named], archives: &mut Archives) -> anyhow::Result<Vec<Line<'t>>> {
    let (mut counts, mut lines) = (HashMap::new(), Vec::new());
    for named in trace {
        let (candidates, earlier) =
            (archives.candidates(named)?, counts.entry(named.spelled()).or_insert(0));
        let has_namesakes = candidates.len() > 1;
        // A file that is listed again offers nothing new. With LTO, mold starts over and lists all twice.
        lines.extend(candidates.into_iter().nth(*earlier).map(|source| Line {
            named,
            source,
            has_namesakes,
        }));
        *earlier += 1;
    }
    Ok(lines)
}

struct Line<'t> {
    named: &'t Named,
    source: Source,
    has_namesakes: bool,
}

impl Line<'_> {
    fn loaded(self) -> Loaded {
        Loaded::new(self.named, self.source)
    }
}

fn in_map(trace: &[Named], map: &[u8], archives: &mut Archives) -> anyhow::Result<Vec<Loaded>> {
    let (mut listed, mut loaded) = (symbols_by_file(map), Vec::new());
    for line in sources(trace, archives)? {
        let is_loaded = match listed.get_mut(&line.named.spelled()[..]) {
            Some(symbols) => !line.has_namesakes || claim(symbols, &line.source, archives)?,
            None => archives.with_bytes(&line.source, is_never_in_map)? == Some(true),
        };
        loaded.extend(is_loaded.then(|| line.loaded()));
    }
    Ok(loaded)
}

/// Shared libraries and the inputs of LTO have no sections of their own in the output.
fn is_never_in_map(bytes: &[u8]) -> bool {
    is_lto(bytes)
        || object::File::parse(bytes).is_ok_and(|file| file.kind() == object::ObjectKind::Dynamic)
}

/// Of several members of one name, one was loaded if the map has some of its symbols under that name,
/// and all of its strong ones. They then count for no other.
fn claim(
    listed: &mut HashSet<&[u8]>,
    source: &Source,
    archives: &Archives,
) -> anyhow::Result<bool> {
    let (mut own, mut has_all) = (Vec::new(), true);
    archives.each_global(source, |name, symbol| match listed.get(name) {
        _ if symbol.is_undefined() => {}
        Some(&name) => own.push(name),
        None => {
            has_all &= symbol.is_weak() || symbol.section_index().is_none() || is_unique(symbol)
        }
    })?;
    let is_loaded = has_all && !own.is_empty();
    own.iter().filter(|_| is_loaded).for_each(|name| _ = listed.remove(name));
    Ok(is_loaded)
}

/// GCC gives this binding to the static variables of inline functions, of which one copy is kept.
fn is_unique(symbol: &object::Symbol) -> bool {
    matches!(symbol.flags(), object::SymbolFlags::Elf { st_info, .. } if st_info.st_bind() == object::elf::STB_GNU_UNIQUE)
}

fn symbols_by_file(map: &[u8]) -> HashMap<&[u8], HashSet<&[u8]>> {
    /// The width of the address, size and alignment. After them, the indent says what a line is.
    const NUMBERS: usize = 35;
    const SECTION_INDENT: [u8; 9] = [b' '; 9];
    const SYMBOL_INDENT: [u8; 17] = [b' '; 17];
    let (mut files, mut current) = (HashMap::<_, HashSet<_>>::new(), &[][..]);
    for rest in map.lines().filter_map(|line| line.get(NUMBERS..)) {
        // A large alignment overflows its column.
        let rest = rest.trim_start_with(|c| c.is_ascii_digit());
        if let Some(symbol) = rest.strip_prefix(&SYMBOL_INDENT) {
            files.entry(current).or_default().insert(symbol);
        } else if let Some(section) = rest.strip_prefix(&SECTION_INDENT) {
            current = section.split_once_str(":(").map_or(section, |parts| parts.0);
            files.entry(current).or_default();
        }
    }
    files
}

/// The plain files, and each archive as a whole.
fn offered(
    trace: &[Named],
    command: &LinkCommand,
    archives: &mut Archives,
) -> anyhow::Result<Vec<Loaded>> {
    let (mut is_whole, mut offered) = (HashMap::new(), Vec::new());
    for line in sources(trace, archives)? {
        let path = &line.named.path;
        let is_new = !is_whole.contains_key(path);
        if line.named.member.is_none()
            || *is_whole.entry(path).or_insert_with(|| command.words().takes_whole(path))
        {
            offered.push(line.loaded());
        } else if is_new {
            offered.push(Loaded { name: path.clone(), source: Source::File(path.clone()) });
        }
    }
    Ok(offered)
}
