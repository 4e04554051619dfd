//! [`BuildVersion`]: which of Apple's systems a Mach-O object is for.

use super::prelude::*;

/// What `LC_BUILD_VERSION` says. [`ObjectBuilder::build_version`](super::ObjectBuilder::build_version)
/// takes it.
///
/// ```
/// use probelf::cranelift::{ApplePlatform, AppleVersion, BuildVersion};
///
/// let version = BuildVersion {
///     platform: ApplePlatform::MacOs,
///     minimum: AppleVersion::new(11, 0, 0),
///     sdk: AppleVersion::default(),
/// };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuildVersion {
    /// The system.
    pub platform: ApplePlatform,
    /// The oldest version of it that the code runs on.
    pub minimum: AppleVersion,
    /// The version of the SDK that it was built with. The default, 0.0.0, means none.
    pub sdk: AppleVersion,
}

/// One of Apple's systems, or its simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum ApplePlatform {
    MacOs = 1,
    Ios = 2,
    TvOs = 3,
    WatchOs = 4,
    MacCatalyst = 6,
    IosSimulator = 7,
    TvOsSimulator = 8,
    WatchOsSimulator = 9,
    DriverKit = 10,
    VisionOs = 11,
    VisionOsSimulator = 12,
}

/// A version of a system or of its SDK.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct AppleVersion(u32);

impl AppleVersion {
    /// The version `major.minor.patch`.
    pub const fn new(major: u16, minor: u8, patch: u8) -> Self {
        Self((major as u32) << 16 | (minor as u32) << 8 | patch as u32)
    }
}

impl BuildVersion {
    pub(super) fn for_upstream(self) -> upstream::object::write::MachOBuildVersion {
        differences::mach_o_build_version(self.platform as u32, self.minimum.0, self.sdk.0)
    }
}
