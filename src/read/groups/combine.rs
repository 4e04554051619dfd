//! Makes dumps from the groups of other dumps.

use super::{Attributes, Dump, DumpedGroup, FileGroups, Member};
use crate::util::hash::Map;

impl Dump {
    /// This dump with only the groups whose signature `is_wanted`. The probe sections that are in no
    /// group count as having an empty signature.
    ///
    /// ```
    /// use probelf::{Function, Object, Target, groups::Dump};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut foo = Function::new(object.symbol("foo")?);
    /// object.add_function(foo.comdat().code(&[0xc3]))?;
    /// let dump = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
    /// let rest = dump.filtered(|signature| signature != b"foo");
    /// assert_eq!(rest.to_string(), "There are no section groups in this file.\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn filtered(&self, mut is_wanted: impl FnMut(&[u8]) -> bool) -> Self {
        let mut dump = Self { text: Vec::new(), files: Vec::new(), ..*self };
        for file in &self.files {
            let mut copy = dump.without_groups(self, file);
            dump.copy_groups(self, file, &mut copy, &mut is_wanted);
            dump.files.push(copy);
        }
        dump
    }

    /// Adds the groups of `other` to the files of the same name. Use it to bless only some groups:
    /// join those of the object to the rest of the golden.
    pub fn add_groups_of(&mut self, other: &Self) {
        let mut files = std::mem::take(&mut self.files);
        let mut namesakes = Map::<_, Vec<_>>::default();
        for file in other.files.iter().rev() {
            namesakes.entry(other.file_name(file)).or_default().push(file);
        }
        let is_one_file = Self::are_one_file([&files, &other.files]);
        for file in &mut files {
            let namesake = namesakes.get_mut(self.file_name(file)).and_then(Vec::pop);
            if let Some(theirs) = if is_one_file { other.files.first() } else { namesake } {
                self.copy_groups(other, theirs, file, |_| true);
            }
        }
        self.files = files;
    }

    /// One dump of many files, such as those of a folder. In a comparison, each is matched with the
    /// file that was given the same name, and an archive's members with those of that archive.
    pub fn join<'a>(named: impl IntoIterator<Item = (&'a [u8], &'a Self)>) -> Self {
        let mut dump = Self::default();
        for (name, part) in named {
            dump.is_from_text |= part.is_from_text;
            dump.is_masked |= part.is_masked;
            for file in &part.files {
                let title = match file.is_titled {
                    true => dump.name(&[name, b"(", part.file_name(file), b")"].concat()),
                    false => dump.name(name),
                };
                let mut copy = dump.without_groups(part, file);
                (copy.title, copy.is_titled, copy.is_title_exact) = (title, true, true);
                dump.copy_groups(part, file, &mut copy, |_| true);
                dump.files.push(copy);
            }
        }
        dump
    }

    /// A file for this dump that is like `file` of `source`, but empty.
    fn without_groups(&mut self, source: &Self, file: &FileGroups) -> FileGroups {
        FileGroups {
            title: self.name(source.text(file.title)),
            groups: Vec::new(),
            members: Vec::new(),
            attributes: file.attributes.as_ref().map(|_| Vec::new()),
            ungrouped: Vec::new(),
            ..*file
        }
    }

    fn copy_groups(
        &mut self,
        source: &Self,
        from: &FileGroups,
        to: &mut FileGroups,
        mut is_wanted: impl FnMut(&[u8]) -> bool,
    ) {
        let mut copy = |span| self.name(source.text(span));
        for group in from.groups.iter().filter(|group| is_wanted(source.text(group.signature))) {
            let first = to.members.len();
            let members = from.members[group.members.clone()].iter();
            to.members.extend(members.map(|it| Member { index: it.index, name: copy(it.name) }));
            match (&mut to.attributes, &from.attributes) {
                (Some(ours), Some(theirs)) => {
                    let theirs = theirs[group.members.clone()].iter();
                    ours.extend(theirs.map(|it| Attributes { link: copy(it.link), ..*it }));
                }
                (ours, _) => *ours = None,
            }
            to.lacks_indices |= from.lacks_indices;
            to.groups.push(DumpedGroup {
                name: copy(group.name),
                symbol: copy(group.symbol),
                signature: copy(group.signature),
                members: first..to.members.len(),
                ..*group
            });
        }
        if is_wanted(b"") {
            for &(name, it) in &from.ungrouped {
                to.ungrouped.push((copy(name), Attributes { link: copy(it.link), ..it }));
            }
        }
    }
}
