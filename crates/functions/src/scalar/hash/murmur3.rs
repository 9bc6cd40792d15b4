//! The 32-bit MurmurHash3. Hive and Spark each treat the bytes after the last whole word in a way of their own.

pub fn standard(bytes: &[u8], seed: u32) -> u32 {
    let (hash, tail) = words(bytes, seed);
    finish(hash ^ scramble(tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte))), bytes)
}

/// Extends the sign of each byte of the tail.
pub fn hive(bytes: &[u8]) -> u32 {
    let (hash, tail) = words(bytes, 104_729);
    finish(hash ^ scramble(tail.iter().rev().fold(0, |word, byte| word << 8 ^ *byte as i8 as u32)), bytes)
}

/// Mixes in each byte of the tail as a signed word.
#[inline]
pub fn spark(bytes: &[u8], seed: u32) -> u32 {
    let (hash, tail) = words(bytes, seed);
    finish(tail.iter().fold(hash, |hash, byte| mix(hash, *byte as i8 as u32)), bytes)
}

#[inline]
fn words(bytes: &[u8], seed: u32) -> (u32, &[u8]) {
    let (words, tail) = bytes.as_chunks();
    (words.iter().fold(seed, |hash, word| mix(hash, u32::from_le_bytes(*word))), tail)
}

#[inline]
fn scramble(word: u32) -> u32 {
    word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
}

#[inline]
fn mix(hash: u32, word: u32) -> u32 {
    (hash ^ scramble(word)).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
}

#[inline]
fn finish(hash: u32, bytes: &[u8]) -> u32 {
    let hash = hash ^ bytes.len() as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}
