//! What the `spec` feature adds.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;

methods! {
    impl groups::Dump;
    fn read(path: &Path, data: &[u8]) -> Result<Self, groups::DumpError>;
}

methods! {
    impl lift::Lifted<'a>;
    fn new(data: &'a [u8]) -> Result<Self, ReadError>;
    fn notes(self: &Self) -> &[String];
    fn write(self: &Self, format: spec::Format, out: impl Write) -> io::Result<()>;
}

methods! {
    impl spec::SpecError;
    fn line(self: &Self) -> usize;
    fn column(self: &Self) -> usize;
    fn key(self: &Self) -> &str;
    fn message(self: &Self) -> &str;
}

methods! {
    impl spec::Format;
    fn of_path(path: &Path) -> Self;
}

methods! {
    impl spec::Spec<'a>;
    fn new(bytes: &'a [u8], format: spec::Format) -> Self;
    fn probe_naming(self: Self, naming: ProbeNaming) -> Self;
    fn build(self: &Self) -> Result<Object, spec::SpecError>;
}

functions! {
    fn diff::assert_groups(golden: impl AsRef<Path>, object: &[u8], options: diff::Options);
    fn diff::bless(
        path: &Path,
        old: &[u8],
        actual: &groups::Dump,
    ) -> Result<Option<Vec<u8>>, groups::DumpError>;
}

variants! {
    spec::Format => Toml, Json;
}

traits! {
    check::Finding: Serialize;
    diff::Change<'a>: Serialize;
    diff::ChangeKind<'a>: Serialize;
    diff::Group<'a>: Serialize;
    diff::Name<'a>: Serialize;
    groups::DumpError: Auto, Clone, Debug, Display, Eq, PartialEq, std::error::Error;
    lift::Lifted<'a>: Auto, Debug;
    spec::SpecError: Auto, Clone, Debug, Display, Eq, PartialEq, std::error::Error;
    spec::Format: Auto, Clone, Copy, Debug, Eq, PartialEq;
    spec::Spec<'a>: Auto, Clone, Debug;
    CounterLinkage: DeserializeOwned, Serialize;
    DescriptorKey: DeserializeOwned, Serialize;
    ProbeNaming: DeserializeOwned, Serialize;
    Binding: DeserializeOwned, Serialize;
    Visibility: DeserializeOwned, Serialize;
    RelocationFormat: DeserializeOwned, Serialize;
    ProbeKind: DeserializeOwned, Serialize;
}
