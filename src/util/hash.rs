//! The maps that the crate uses. They keep insertion order, so that output never depends on hashes.

use std::hash::{BuildHasherDefault, Hasher};

use twox_hash::XxHash3_64;

/// Hashes short keys with one-shot xxHash3. Setting up `twox_hash`'s streaming hasher would take
/// longer than hashing such a key.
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

/// Hashes a GUID cheaply, since it is normally a hash already. One multiplication is enough to
/// spread out hand-written GUIDs such as 1 and 2.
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
