//! Reads sections that are marked `SHF_COMPRESSED`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use object::elf;

use super::{Budget, File, Section};
use crate::read::{ReadError, ReadErrorKind};

impl<'a> File<'a> {
    /// A section's contents, decompressed if need be. `budget` pays for the decompressed bytes.
    pub fn uncompressed(
        &self,
        section: &Section,
        budget: &mut Budget,
    ) -> Result<Cow<'a, [u8]>, ReadError> {
        let data = self.data(section)?;
        if !section.has(elf::SHF_COMPRESSED) {
            return Ok(data.into());
        }
        self.decompress(data, budget).map(Cow::Owned).map_err(|error| error.at(section))
    }

    fn decompress(&self, data: &[u8], budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
        // The header is three words: the method, the size and the alignment.
        let word = self.pointer_size();
        let (header, stream) = data
            .split_at_checked(3 * word)
            .ok_or_else(|| ReadError::malformed("its compression header is cut off"))?;
        let method = self.byte_order().read(&header[..4]);
        let size = self.byte_order().read(&header[word..2 * word]).try_into().unwrap_or(usize::MAX);
        budget.spend(size)?;
        let unsupported = |cause: &str| Err(ReadError::new(ReadErrorKind::Unsupported, cause));
        let contents = match method {
            1 => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stream, size).ok(),
            #[cfg(feature = "zstd")]
            2 => {
                let mut contents = Vec::with_capacity(size);
                let mut decoder = ruzstd::decoding::FrameDecoder::new();
                decoder.decode_all_to_vec(stream, &mut contents).ok().map(|()| contents)
            }
            #[cfg(not(feature = "zstd"))]
            2 => return unsupported("reading Zstandard needs probelf's `zstd` feature"),
            _ => return unsupported(&format!("compression method {method} is unknown")),
        };
        contents.filter(|contents| contents.len() == size).ok_or_else(|| {
            ReadError::malformed(format_args!("it does not decompress to its {size} bytes"))
        })
    }
}

/// Makes decompressed contents last as long as the file that they came from, by keeping them until
/// the process ends. Equal contents are kept once, so reading a file again takes no more memory.
///
/// This is for descriptors, whose names the public API lends out with the lifetime of the file.
pub(crate) fn lasting(contents: Cow<'_, [u8]>) -> &[u8] {
    static KEPT: Mutex<BTreeSet<&[u8]>> = Mutex::new(BTreeSet::new());
    let contents = match contents {
        Cow::Borrowed(contents) => return contents,
        Cow::Owned(contents) => contents,
    };
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    kept.get(&contents[..]).copied().unwrap_or_else(|| {
        let contents = &*Box::leak(contents.into_boxed_slice());
        kept.insert(contents);
        contents
    })
}
