//! Lifts an object to functions, data items and raw sections.
//!
//! Take an object whose `.text.f` holds the comdat function `f`, and has a probe section:
//!
//! 1. `survey` finds that `.text.f` holds contents, and that `.group` and `.symtab` are implied.
//! 2. `regular` checks that the writer would make those tables just as they are.
//! 3. `probes` finds the trees of `f`, and `keys` finds that `f` needs no id, as its name is unique.
//! 4. `plan` decides that the section is one function item, and `contents` makes that.
//!
//! Any step may refuse the object, and then `Lifted` tries a rawer form.
//!
//! The items take several times the memory of the object, so they are not kept. They are made once
//! to learn whether the builder takes them, and again when the spec is written.

use object::elf;

use super::bytes::ByteSpeller;
use super::contents::Cutter;
use super::implied::{self, Unwound};
use super::in_place::Forms;
use super::keys::Keys;
use super::plan::{self, Plans};
use super::probes::ProbeData;
use super::raw_probes::RawProbeSpeller;
use super::survey::{ProfileData, Role, Survey};
use super::{regular, symbols, unless, unrepresentable};
use crate::read::elf::File;
use crate::read::{ReadError, ReadErrorKind};
use crate::spec::build::{self, Budget};
use crate::spec::fault::Fault;
use crate::spec::items::Items;
use crate::spec::model::scalars::Number;
use crate::spec::model::{Document, Significant, VERSION};
use crate::spec::pipeline::{self, Visitor, Yield};
use crate::write::{Object, Options, defaults};

pub(super) struct Ordinary<'a> {
    survey: Survey<'a>,
    profile_data: ProfileData,
    probe_data: ProbeData<'a>,
    keys: Keys<'a>,
    plans: Plans<'a>,
    forms: Forms,
    unwound: Unwound<'a>,
    /// Whether a second thread may make the items.
    may_spawn: bool,
}

impl<'a> Ordinary<'a> {
    /// Returns the top-level keys and the items, or why there are none.
    pub fn lift(
        data: &'a [u8],
        profile_data: ProfileData,
        may_spawn: bool,
    ) -> Result<(Document<'a>, Self), ReadError> {
        let survey = Survey::new(File::parse(data)?, profile_data)?;
        regular::check_tables(&survey)?;
        let probe_data = ProbeData::read(&survey)?;
        let mut keys = Keys::new(&survey)?;
        // Items refer to sections by the names of items, so all are planned before any is made.
        let mut plans = plan::plan(&survey, &probe_data, &mut keys)?;
        let mut head = head(&survey, &probe_data, &keys)?;
        let forms = Forms::new(&survey)?;
        let unwound = Unwound::find(&survey, &keys, &forms, &mut plans);
        let mut this =
            Self { survey, profile_data, probe_data, keys, plans, forms, unwound, may_spawn };

        let refused = |fault: Fault| ReadError::new(ReadErrorKind::Unrepresentable, fault);
        let object = build::object(&head, &this, &mut Budget::of_repeats()).map_err(refused)?;
        check_probe_distances(&this.survey, &object)?;
        // Code that has no mapping symbols must not gain any.
        head.mapping_symbols = object.has_added_mapping_symbols().then_some(false);
        if head.mapping_symbols.is_none() {
            head.properties = implied::properties(&this.survey, &mut this.plans).map(Vec::into);
        }
        Ok((head, this))
    }

    fn make_items(&self, hand_over: &mut Yield<'_, 'a>) -> Result<(), Fault> {
        let Self { survey, probe_data, keys, plans, forms, unwound, .. } = self;
        let mut raw_probes = (self.profile_data == ProfileData::Raw).then(|| {
            let described = survey.sections.iter().filter(|section| section.holds_descriptors());
            let symbols = survey.symbols.iter().map(|symbol| symbol.name);
            let descriptors = described.flat_map(|section| survey.file.data(section));
            RawProbeSpeller::new(survey.file.probe_encoding(), symbols, descriptors)
        });
        let bytes = ByteSpeller::new();
        let mut items = symbols::sectionless(survey, keys).map_err(Fault::new)?;
        for (section, plan) in survey.sections.iter().zip(plans) {
            if let Some(plan) = plan {
                let cutter = Cutter { survey, keys, bytes: &bytes, forms, unwound, section, plan };
                cutter
                    .push_items(probe_data, raw_probes.as_mut(), &mut items)
                    .map_err(Fault::new)?;
            } else if survey.roles[section.index as usize] == Role::Descriptors {
                items.extend(probe_data.descriptor_items(survey, section.index));
            }
            items.drain(..).try_for_each(&mut *hand_over)?;
        }
        Ok(())
    }
}

impl<'a> Items<'a> for Ordinary<'a> {
    fn each(&self, visit: &mut Visitor<'_, 'a>) -> Result<(), Fault> {
        pipeline::run(self.may_spawn, |hand_over| self.make_items(hand_over), visit)
    }
}

/// Refuses an object whose probes have more or fewer relocations than those of `rebuilt`.
fn check_probe_distances(survey: &Survey, rebuilt: &Object) -> Result<(), ReadError> {
    let (found, needed) =
        (survey.distances.relocations().count() / 2, rebuilt.probe_distance_count());
    if found == needed {
        return Ok(());
    }
    let what = format_args!("{found} relocated deltas where linker relaxation can change {needed}");
    Err(unrepresentable("the probes", what))
}

/// Makes the top-level keys of the spec, leaving out the options that have their default values.
fn head<'a>(
    survey: &Survey<'a>,
    probe_data: &ProbeData,
    keys: &Keys<'a>,
) -> Result<Document<'a>, ReadError> {
    let header = &survey.file.header;
    // The writer's default follows from what reaches it, not from what is left behind.
    let is_kept = |index: u32| match survey.roles[index as usize] {
        Role::Descriptors => survey.sections[index as usize].header.sh_size > 0,
        role => role == Role::Contents,
    };
    let is_gnu = survey.sections.iter().any(|at| at.has(elf::SHF_GNU_RETAIN) && is_kept(at.index))
        || survey
            .symbols
            .iter()
            .skip(1)
            .filter(|symbol| {
                symbol.sym.section.is_none_or(|at| survey.roles[at as usize] == Role::Contents)
            })
            .map(|symbol| symbol.sym.st_info)
            .any(|info| defaults::is_gnu_extension(info.st_bind().0, info.st_type().0));
    let default = Options::default();
    let gnu_stack = crate::format::names::GNU_STACK.as_bytes();
    let significant = survey.address_significant.as_ref().map(|symbols| {
        let entries = symbols.iter().map(|&index| keys.reference(survey, index));
        entries
            .map(|entry| entry.map(|(symbol, section)| Significant { symbol, section }))
            .collect()
    });
    Ok(Document {
        target: Some(survey.target_name.clone().into()),
        version: Some(Number(VERSION)),
        e_flags: unless(survey.target.flags, header.e_flags.0).map(Number),
        os_abi: unless(defaults::os_abi(is_gnu).0, header.os_abi.0).map(Number),
        probe_naming: probe_data.naming.filter(|&naming| naming != default.probe_naming),
        descriptor_key: probe_data.key.filter(|&key| key != default.descriptor_key),
        require_descriptors: unless(default.require_descriptors, probe_data.is_fully_described),
        retain_descriptors: probe_data
            .retained
            .filter(|&retained| retained != default.retain_descriptors),
        gnu_stack: unless(
            default.gnu_stack,
            survey.sections.iter().any(|section| section.name == gnu_stack),
        ),
        address_significant: significant.transpose()?.map(Vec::into),
        relocation_format: unless(survey.target.relocation_format, survey.usual_format),
        ..Document::default()
    })
}
