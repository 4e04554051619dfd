//! Writes a dump in the sorted form.

use super::{GROUP_SECTION, HEADER, Holds, VERSION, word};
use crate::read::diff::without_hashes;
use crate::read::groups::{Attributes, Dump, DumpedGroup, FileGroups};

impl Dump {
    pub(in crate::golden) fn sorted(&self, holds: Holds) -> String {
        let writer = Writer { holds };
        let attributes = if holds.attributes { " attributes" } else { "" };
        let masked = if holds.masks { " masked" } else { "" };
        let mut text = format!("{HEADER} {VERSION}{attributes}{masked}\n");
        let mut files = Vec::from_iter(&self.files);
        files.sort_by_key(|file| file.name());
        for file in files {
            if file.is_titled {
                text += &format!("\nfile {}\n", word(file.name()));
            }
            let mut groups: Vec<_> = file.groups.iter().map(|it| writer.group(file, it)).collect();
            groups.sort_unstable();
            text.extend(groups.into_iter().map(|(_, lines)| lines));
            if holds.attributes && !file.ungrouped.is_empty() {
                let sections = file.ungrouped.iter().map(|(name, it)| (&**name, Some(it)));
                text += &format!("\nungrouped\n{}", writer.sections(sections));
            }
        }
        text + "\nend\n"
    }
}

struct Writer {
    holds: Holds,
}

impl Writer {
    fn word(&self, name: &[u8]) -> String {
        if self.holds.masks { word(&without_hashes(name)) } else { word(name) }
    }

    /// A group's signature, to sort by, and its lines.
    fn group(&self, file: &FileGroups, group: &DumpedGroup) -> (String, String) {
        let kind = if group.comdat { "comdat" } else { "plain" };
        let signature = self.word(&group.signature);
        let name = match &*group.name {
            GROUP_SECTION => String::new(),
            other => format!(" name={}", word(other)),
        };
        let attributes = file.attributes.as_ref().filter(|_| self.holds.attributes);
        let member = |at: usize| (&*file.members[at].name, attributes.map(|all| &all[at]));
        let sections = self.sections(group.members.clone().map(member));
        let lines = format!("\n{kind} {signature}{name}\n{sections}");
        (signature, lines)
    }

    fn sections<'s>(
        &self,
        all: impl Iterator<Item = (&'s [u8], Option<&'s Attributes>)>,
    ) -> String {
        let line = |(name, attributes): (&[u8], Option<&Attributes>)| {
            let mut line = format!("  section {}", self.word(name));
            if let Some(Attributes { kind, flags, align, link }) = attributes {
                line += &format!(" type={kind} flags={flags} align={align}");
                if !link.is_empty() {
                    line += &format!(" link={}", self.word(link));
                }
            }
            line + "\n"
        };
        let mut lines: Vec<_> = all.map(line).collect();
        lines.sort_unstable();
        lines.concat()
    }
}
