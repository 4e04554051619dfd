//! The one rule about XCOFF, the object format of AIX.
//!
//! There, the unit that the linker keeps or drops is the *csect*, and most symbols are labels within
//! one. All of an object's counters share a csect, and so do its records. If a label in either is
//! weak and loses to another object's, its bytes stay all the same, while references to it go to the
//! winner. A record's pointer to its counters is a difference of two such references, so the losing
//! record then points at garbage.

use object::read::xcoff::{CsectAux, FileHeader, Symbol};
use object::{SymbolIndex, xcoff};

use super::subject::Report;
use super::{Rule, and_others};
use crate::format::counters::{COUNTER_PREFIX, COUNTER_SECTION, RECORD_PREFIX, RECORD_SECTION};
use crate::read::ReadError;
use crate::read::elf::malformed;
use crate::util::escape::Quoted;

pub(super) fn check(data: &[u8], report: &mut Report) -> Result<(), ReadError> {
    match data.starts_with(&xcoff::MAGIC_64.to_be_bytes()) {
        true => check_as::<xcoff::FileHeader64>(data, report),
        false => check_as::<xcoff::FileHeader32>(data, report),
    }
}

fn check_as<Header: FileHeader>(data: &[u8], report: &mut Report) -> Result<(), ReadError> {
    let symbols = Header::parse(data, &mut 0).and_then(|it| it.symbols(data)).map_err(malformed)?;
    if symbols.is_empty() {
        return report.add(Rule::NotExamined, "the file", "is XCOFF without any symbol");
    }
    let (mut first, mut count) = (None, 0);
    for (index, symbol) in symbols.iter() {
        if symbol.n_sclass() != xcoff::C_WEAKEXT || !symbol.has_aux_csect() {
            continue;
        }
        let names = || {
            let details = symbols.aux_csect(index, symbol.n_numaux().into())?;
            if details.sym_type() != xcoff::XTY_LD {
                return Ok(None);
            }
            // For a label, this field is not a length but the symbol of its csect.
            let csect = symbols.symbol(SymbolIndex(details.x_scnlen() as usize))?;
            Ok(Some((symbol.name(symbols.strings())?, csect.name(symbols.strings())?)))
        };
        let place = |error| malformed(error).at(format_args!("symbol {}", index.0));
        let Some((label, csect)) = names().map_err(place)? else { continue };
        report.budget.spend(label.len() + csect.len())?;
        if [COUNTER_SECTION, RECORD_SECTION].iter().any(|name| csect == name.as_bytes())
            || [COUNTER_PREFIX, RECORD_PREFIX].iter().any(|it| label.starts_with(it.as_bytes()))
        {
            first.get_or_insert((label, csect));
            count += 1;
        }
    }
    let Some((label, csect)) = first else { return Ok(()) };
    let (csect, others) = (Quoted(csect), and_others(count - 1));
    let problem = format_args!("is weak, but is only a part of the csect {csect}{others}");
    report.add(Rule::WeakCountersInCsect, format_args!("symbol {}", Quoted(label)), problem)
}
