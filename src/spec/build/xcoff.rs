//! Refuses the keys that mean nothing in XCOFF, where the builder cannot tell that they were given.

use crate::spec::fault::Fault;
use crate::spec::model::{Document, Item, Unwinding, each};
use crate::write::CounterLinkage;

fn refuse_any<const N: usize>(keys: [(&'static str, bool); N]) -> Result<(), Fault> {
    match keys.into_iter().find(|key| key.1) {
        Some((key, _)) => {
            Err(Fault::at(key, format!("`{key}` is for ELF, and the target is XCOFF")))
        }
        None => Ok(()),
    }
}

pub(super) fn check_document(document: &Document) -> Result<(), Fault> {
    if document.counter_linkage == Some(CounterLinkage::Comdat) {
        let why =
            "counters are always `private` in XCOFF, whose binder cannot drop part of a csect";
        return Err(Fault::at("counter-linkage", why));
    }
    refuse_any([
        ("e-flags", document.e_flags.is_some()),
        ("os-abi", document.os_abi.is_some()),
        ("relocation-format", document.relocation_format.is_some()),
        ("probe-naming", document.probe_naming.is_some()),
        ("descriptor-key", document.descriptor_key.is_some()),
        ("group-descriptors", document.group_descriptors.is_some()),
        ("require-descriptors", document.require_descriptors.is_some()),
        ("retain-descriptors", document.retain_descriptors.is_some()),
        ("gnu-stack", document.gnu_stack.is_some()),
        ("mapping-symbols", document.mapping_symbols.is_some()),
        ("address-significant", document.address_significant.is_some()),
        ("properties", document.properties.is_some()),
        ("exact", document.exact == Some(true)),
        ("override", document.overrides.is_some()),
    ])
}

pub(super) fn no_probes() -> Fault {
    Fault::new("XCOFF has no pseudo probes; use `counters`")
}

pub(super) fn check_item(item: &Item) -> Result<(), Fault> {
    if each(&item.probes, "probes", |_, _| Err(no_probes())).is_err() {
        return Err(no_probes().under("probes"));
    }
    refuse_any([
        ("source", item.source.is_some()),
        ("unwind", !matches!(item.unwind, None | Some(Unwinding::Plain(false)))),
        ("override", item.overrides.is_some()),
        ("group", item.group.is_some()),
        ("retain", item.retain.is_some()),
        ("other", item.other.is_some()),
        ("section-symbol", item.section_symbol.is_some()),
        ("entry-size", item.entry_size.is_some()),
        ("link", item.link.is_some()),
        ("signature", item.signature.is_some()),
        ("members", item.members.is_some()),
        ("relocation-format", item.relocation_format.is_some()),
    ])
}
