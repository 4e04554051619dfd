//! Makes dumps from the groups of other dumps.

use super::{Dump, DumpedGroup, FileGroups, file_without_hashes};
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
        let files = self.files.iter().map(|file| {
            let mut copy = file.without_groups();
            copy.add_groups_of(file, &mut is_wanted);
            copy
        });
        Self { files: files.collect(), ..*self }
    }

    /// Adds the groups of `other` to the files of the same name. Use it to bless only some groups:
    /// join those of the object to the rest of the golden.
    pub fn add_groups_of(&mut self, other: &Self) {
        let name = |file: &FileGroups| match other.is_masked {
            true => file_without_hashes(file.name()),
            false => file.name().to_vec(),
        };
        let mut namesakes = Map::<_, Vec<_>>::default();
        for file in other.files.iter().rev() {
            namesakes.entry(name(file)).or_default().push(file);
        }
        let is_one_file = Self::are_one_file([&self.files, &other.files]);
        for file in &mut self.files {
            let namesake = namesakes.get_mut(&name(file)).and_then(Vec::pop);
            if let Some(theirs) = if is_one_file { other.files.first() } else { namesake } {
                file.add_groups_of(theirs, |_| true);
            }
        }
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
                    true => [name, b"(", file.name(), b")"].concat().into(),
                    false => name.into(),
                };
                let copy = file.clone();
                dump.files.push(FileGroups {
                    title,
                    is_titled: true,
                    is_title_exact: true,
                    ..copy
                });
            }
        }
        dump
    }
}

impl FileGroups {
    fn without_groups(&self) -> Self {
        Self {
            title: self.title.clone(),
            groups: Vec::new(),
            members: Vec::new(),
            attributes: self.attributes.as_ref().map(|_| Vec::new()),
            ungrouped: Vec::new(),
            ..*self
        }
    }

    fn add_groups_of(&mut self, other: &Self, mut is_wanted: impl FnMut(&[u8]) -> bool) {
        for group in other.groups.iter().filter(|group| is_wanted(&group.signature)) {
            let first = self.members.len();
            self.members.extend_from_slice(&other.members[group.members.clone()]);
            match (&mut self.attributes, &other.attributes) {
                (Some(ours), Some(theirs)) => {
                    ours.extend_from_slice(&theirs[group.members.clone()])
                }
                (ours, _) => *ours = None,
            }
            self.lacks_indices |= other.lacks_indices;
            self.groups.push(DumpedGroup { members: first..self.members.len(), ..group.clone() });
        }
        if is_wanted(b"") {
            self.ungrouped.extend_from_slice(&other.ungrouped);
        }
    }
}
