//! Writes a dump in the sorted form.

use super::{GROUP_SECTION, HEADER, Holds, VERSION, word};
use crate::read::groups::{
    Attributes, Dump, DumpedGroup, FileGroups, file_without_hashes, without_hashes,
};

impl Dump {
    pub(in crate::golden) fn sorted(&self, holds: Holds) -> String {
        let writer = Writer { holds };
        let attributes = if holds.attributes { " attributes" } else { "" };
        let masked = if holds.masks { " masked" } else { "" };
        let mut files = Vec::from_iter(self.files.iter().map(|file| writer.file(file)));
        // Masking can give many members one name, and their order in the archive follows the hashes.
        files.sort_by(|a, b| if holds.masks { a.cmp(b) } else { a.0.cmp(&b.0) });
        let files = String::from_iter(files.into_iter().map(|(_, lines)| lines));
        format!("{HEADER} {VERSION}{attributes}{masked}\n{files}\nend\n")
    }
}

struct Writer {
    holds: Holds,
}

impl Writer {
    fn word(&self, name: &[u8]) -> String {
        if self.holds.masks { word(&without_hashes(name)) } else { word(name) }
    }

    /// A file's name, to sort by, and its lines.
    fn file(&self, file: &FileGroups) -> (Vec<u8>, String) {
        let name =
            if self.holds.masks { file_without_hashes(file.name()) } else { file.name().into() };
        let mut text =
            if file.is_titled { format!("\nfile {}\n", word(&name)) } else { String::new() };
        let mut groups: Vec<_> = file.groups.iter().map(|it| self.group(file, it)).collect();
        groups.sort_unstable();
        text.extend(groups.into_iter().map(|(_, lines)| lines));
        if self.holds.attributes && !file.ungrouped.is_empty() {
            let sections = file.ungrouped.iter().map(|(name, it)| (&**name, Some(it)));
            text += &format!("\nungrouped\n{}", self.sections(sections));
        }
        (name, text)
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
