//! The maps that the crate uses. They keep insertion order, so that output never depends on hashes.

use std::hash::{BuildHasherDefault, Hasher};

use twox_hash::XxHash3_64;

/// xxHash3 for short keys. The library's streaming hasher costs more to set up than they to hash.
#[derive(Default)]
pub(crate) struct KeyHasher(u64);

impl Hasher for KeyHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 = self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ XxHash3_64::oneshot(bytes);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// For a GUID, which is a hash already. The multiplication spreads hand-written ones such as 1 and 2.
#[derive(Default)]
pub(crate) struct GuidHasher(u64);

impl Hasher for GuidHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = XxHash3_64::oneshot(bytes);
    }

    #[inline]
    fn write_u64(&mut self, guid: u64) {
        let product = u128::from(guid) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub(crate) type Map<K, V> = indexmap::IndexMap<K, V, BuildHasherDefault<KeyHasher>>;
pub(crate) type Set<K> = indexmap::IndexSet<K, BuildHasherDefault<KeyHasher>>;
