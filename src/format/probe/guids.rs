//! Computes the GUIDs of several names at once.
//!
//! Each step of MD5 needs the result of the step before, so one name cannot be hashed any faster.
//! But the steps are the same for every name. We therefore give each name a *lane*, and do each step
//! for all lanes in a loop that the compiler turns into vector instructions. It is ordinary integer
//! arithmetic, so every CPU gets the same result. The algorithm is that of RFC 1321.

use std::array;

use multiversion::multiversion;

use super::Guid;

/// How many names are hashed together. They fill two AVX2 registers, whose steps overlap.
pub(crate) const LANES: usize = 16;

/// MD5 takes its input this many bytes at a time.
const BLOCK: usize = 64;

/// One 32-bit word for each name.
type Lanes = [u32; LANES];

/// The GUID of each name, as [`Guid::of`] gives it.
pub(crate) fn of_all(names: &[&[u8]; LANES]) -> [Guid; LANES] {
    let block_counts = names.map(block_count);
    // All lanes take as long as the longest. Once only a few names are left, it is quicker to hash
    // those one by one.
    const FEWEST: usize = 3;

    let mut guids = [Guid(0); LANES];
    let mut state = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476].map(|word| [word; LANES]);
    let (mut blocks_done, mut names_left) = (0, LANES);
    while names_left >= FEWEST {
        absorb(&mut state, names, blocks_done);
        blocks_done += 1;
        for lane in (0..LANES).filter(|&lane| block_counts[lane] == blocks_done) {
            guids[lane] = Guid(u64::from(state[1][lane]) << 32 | u64::from(state[0][lane]));
            names_left -= 1;
        }
    }
    for lane in (0..LANES).filter(|&lane| block_counts[lane] > blocks_done).take(names_left) {
        guids[lane] = Guid::of(names[lane]);
    }
    guids
}

/// MD5 pads its input with the byte 0x80, then zeros, and then its length in bits as eight bytes.
#[inline]
fn block_count(name: &[u8]) -> usize {
    (name.len() + 1 + 8).div_ceil(BLOCK)
}

/// Copies the block with this number of the padded `name` into `block`, which holds zeros.
#[inline(always)]
fn fill_block(name: &[u8], number: usize, block: &mut [u8; BLOCK]) {
    if let Some(rest) = name.get(number * BLOCK..) {
        if let Some(whole) = rest.first_chunk() {
            *block = *whole;
            return;
        }
        block[..rest.len()].copy_from_slice(rest);
        block[rest.len()] = 0x80;
    }
    if number + 1 == block_count(name) {
        block[BLOCK - 8..].copy_from_slice(&(name.len() as u64 * 8).to_le_bytes());
    }
}

/// Mixes the block with this number of each name into `state`.
///
/// Other CPUs use the vectors that their architecture always has, such as SSE2 or NEON.
#[multiversion(targets("x86_64+avx2"))]
fn absorb(state: &mut [Lanes; 4], names: &[&[u8]; LANES], number: usize) {
    let mut blocks = [[0; BLOCK]; LANES];
    for (name, block) in names.iter().zip(&mut blocks) {
        fill_block(name, number, block);
    }
    let mut words = [[0; LANES]; 16];
    for (lane, block) in blocks.iter().enumerate() {
        for (word, bytes) in words.iter_mut().zip(block.as_chunks().0) {
            word[lane] = u32::from_le_bytes(*bytes);
        }
    }
    for lane in 0..LANES {
        let before = array::from_fn(|part| state[part][lane]);
        let after = rounds(before, |position| words[position][lane]);
        for part in 0..4 {
            state[part][lane] = before[part].wrapping_add(after[part]);
        }
    }
}

/// The 64 steps of MD5 for one lane. `word` gives the words of its block.
#[inline(always)]
fn rounds([mut a, mut b, mut c, mut d]: [u32; 4], word: impl Fn(usize) -> u32) -> [u32; 4] {
    // The compiler vectorizes only an innermost loop, so the steps cannot be a loop themselves.
    macro_rules! steps {
        ($($first:literal)*) => {$(
            a = step($first, [a, b, c, d], &word);
            d = step($first + 1, [d, a, b, c], &word);
            c = step($first + 2, [c, d, a, b], &word);
            b = step($first + 3, [b, c, d, a], &word);
        )*};
    }
    steps!(0 4 8 12 16 20 24 28 32 36 40 44 48 52 56 60);
    [a, b, c, d]
}

#[inline(always)]
fn step(number: usize, [a, b, c, d]: [u32; 4], word: &impl Fn(usize) -> u32) -> u32 {
    let (mixed, position, rotations) = match number / 16 {
        0 => (d ^ (b & (c ^ d)), number, [7, 12, 17, 22]),
        1 => (c ^ (d & (b ^ c)), 5 * number + 1, [5, 9, 14, 20]),
        2 => (b ^ c ^ d, 3 * number + 5, [4, 11, 16, 23]),
        _ => (c ^ (b | !d), 7 * number, [6, 10, 15, 21]),
    };
    let sum = a.wrapping_add(SINES[number]).wrapping_add(word(position % 16)).wrapping_add(mixed);
    sum.rotate_left(rotations[number % 4]).wrapping_add(b)
}

/// For step `n`, the first 32 bits after the point of `|sin(n + 1)|`.
#[rustfmt::skip]
const SINES: [u32; 64] = [
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
];

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_agrees_with_the_md5_crate(lengths: [usize; LANES], random: &mut fastrand::Rng) {
        let names = lengths.map(|length| Vec::from_iter((0..length).map(|_| random.u8(..))));
        let names = names.each_ref().map(Vec::as_slice);
        assert_eq!(of_all(&names), names.map(Guid::of), "{lengths:?}");
    }

    #[test]
    fn names_of_every_length_hash_as_they_do_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..5 * BLOCK {
            assert_agrees_with_the_md5_crate([length; LANES], &mut random);
        }
    }

    #[test]
    fn names_of_mixed_lengths_hash_as_they_do_alone() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let lengths = array::from_fn(|_| {
                let longest = [60, 130, 1000][random.usize(..3)];
                random.usize(..longest)
            });
            assert_agrees_with_the_md5_crate(lengths, &mut random);
        }
    }
}
