//! Compressing content as standard Zstandard frames (RFC 8878).
//!
//! With the feature `zstd`, the reference library in C does the work. Without it `ruzstd` does, which is pure Rust and
//! slower. Each reads what the other wrote, but only the first can compress against a prefix.

use crate::base::limits;
use crate::format::leaf::SALT_BYTES;

/// The most plain bytes in a frame. Only an event has this many, since larger ROMs are cut into chunks.
pub(super) const MOST_FRAME_BYTES: u64 = (limits::EVENT_BYTES + SALT_BYTES) as u64;
/// The most plain bytes in a frame that has a prefix, and in that prefix.
pub(super) const MOST_PREFIXED_BYTES: usize = 16 << 20;
/// Content stays raw unless compression saves at least one byte in this many. Less is not worth a slower read.
const LEAST_SAVING: usize = 16;
/// How a skippable frame begins. Its length follows, and then that many bytes, which every decoder ignores.
const SKIPPABLE_MAGIC: [u8; 4] = [0x50, 0x2a, 0x4d, 0x18];

/// The frame for `plain`. `None` if the bytes do not shrink.
pub(super) fn compress(plain: &[u8]) -> Option<Vec<u8>> {
    backend::compress(plain).filter(|frame| frame.len() < plain.len() - plain.len() / LEAST_SAVING)
}

/// Frames for `plain` that have exactly `length` bytes, to take the place of damaged ones. `None` if none are found.
///
/// Another version of the compressor may have made the damaged frame, so this one's may be shorter or longer.
pub(super) fn compress_to_fit(plain: &[u8], length: usize) -> Option<Vec<u8>> {
    let padded = |mut frames: Vec<u8>| {
        if frames.len() != length {
            let ignored = length.checked_sub(frames.len() + SKIPPABLE_MAGIC.len() + 4)?;
            frames.extend(SKIPPABLE_MAGIC.into_iter().chain((ignored as u32).to_le_bytes()));
            frames.resize(length, 0);
        }
        Some(frames)
    };
    backend::compress(plain).and_then(padded).or_else(|| padded(backend::compress_hardest(plain)?))
}

/// Fills `plain` from `frames`. False unless they are sound, and hold exactly that many bytes.
pub(super) fn decompress(frames: &[u8], plain: &mut [u8]) -> bool {
    backend::decompress(frames, plain) == Some(plain.len())
}

/// The frame for `plain` that may refer to `prefix` as if that came just before. `None` if this build cannot make one.
pub(super) fn compress_after(prefix: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
    backend::compress_after(prefix, plain)
}

/// As [`decompress`], for a frame that [`compress_after`] has made with this `prefix`.
pub(super) fn decompress_after(prefix: &[u8], frame: &[u8], plain: &mut [u8]) -> bool {
    backend::decompress_after(prefix, frame, plain) == Some(plain.len())
}

#[cfg(feature = "zstd")]
use in_c as backend;
#[cfg(not(feature = "zstd"))]
use in_rust as backend;

#[cfg(feature = "zstd")]
mod in_c {
    use std::cell::RefCell;

    use zstd::bulk::{Compressor, Decompressor};
    use zstd::zstd_safe::{CCtx, CParameter, DCtx, compress_bound};

    /// Up to this size, the quickest level finds nearly all that the usual one does.
    const SHORT_BYTES: usize = 2 << 10;
    /// The ordinary search remembers too few places to find matches all through a longer prefix.
    const LONG_PREFIX_BYTES: usize = 128 << 10;

    // Setting up a context takes about as long as using it on a small file.
    thread_local! {
        static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
        static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    }

    pub(super) fn compress(plain: &[u8]) -> Option<Vec<u8>> {
        let level = if plain.len() <= SHORT_BYTES { 1 } else { zstd::DEFAULT_COMPRESSION_LEVEL };
        let compress = |compressor: &mut Compressor<'_>| {
            compressor.set_parameter(CParameter::CompressionLevel(level)).and_then(|()| compressor.compress(plain))
        };
        let mut frame = COMPRESSOR.with_borrow_mut(compress).ok()?;
        frame.shrink_to_fit();
        Some(frame)
    }

    pub(super) fn compress_hardest(plain: &[u8]) -> Option<Vec<u8>> {
        zstd::bulk::compress(plain, 19).ok()
    }

    pub(super) fn decompress(frames: &[u8], plain: &mut [u8]) -> Option<usize> {
        DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(frames, plain)).ok()
    }

    pub(super) fn compress_after(prefix: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
        let (mut context, mut frame) = (CCtx::try_create()?, Vec::with_capacity(compress_bound(plain.len())));
        let window = (prefix.len() + plain.len()).next_power_of_two().ilog2().max(10);
        context.set_parameter(CParameter::WindowLog(window)).ok()?;
        context.set_parameter(CParameter::EnableLongDistanceMatching(prefix.len() > LONG_PREFIX_BYTES)).ok()?;
        context.ref_prefix(prefix).and_then(|_| context.compress2(&mut frame, plain)).ok().map(|_| frame)
    }

    pub(super) fn decompress_after(prefix: &[u8], frame: &[u8], plain: &mut [u8]) -> Option<usize> {
        let mut context = DCtx::try_create()?;
        context.ref_prefix(prefix).and_then(|_| context.decompress(plain, frame)).ok()
    }
}

#[cfg(any(test, not(feature = "zstd")))]
mod in_rust {
    use std::io::Read;

    use ruzstd::decoding::{BlockDecodingStrategy, Dictionary, FrameDecoder};
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    /// No frame of romdb's needs a larger window, and a damaged one must not be able to ask for much memory.
    const MOST_WINDOW_BYTES: u64 = super::MOST_PREFIXED_BYTES as u64;

    pub(super) fn compress(plain: &[u8]) -> Option<Vec<u8>> {
        Some(compress_to_vec(plain, CompressionLevel::Fastest))
    }

    /// `ruzstd` has only one level.
    #[cfg(not(feature = "zstd"))]
    pub(super) use compress as compress_hardest;

    pub(super) fn decompress(frames: &[u8], plain: &mut [u8]) -> Option<usize> {
        let mut decoder = FrameDecoder::new();
        decoder.set_max_window_size(MOST_WINDOW_BYTES);
        decoder.decode_all(frames, plain).ok()
    }

    #[cfg(not(feature = "zstd"))]
    pub(super) fn compress_after(_prefix: &[u8], _plain: &[u8]) -> Option<Vec<u8>> {
        None
    }

    pub(super) fn decompress_after(prefix: &[u8], mut frame: &[u8], plain: &mut [u8]) -> Option<usize> {
        // A prefix is a dictionary that has no tables, and the offsets with which RFC 8878 begins any frame.
        let (id, fse, huf, offset_hist) = (1, Default::default(), Default::default(), [1, 4, 8]);
        let mut decoder = FrameDecoder::new();
        decoder.set_max_window_size(MOST_WINDOW_BYTES);
        decoder.add_dict(Dictionary { id, fse, huf, dict_content: prefix.to_vec(), offset_hist }).ok()?;
        decoder.init(&mut frame).and_then(|()| decoder.force_dict(id)).ok()?;
        let has_ended = decoder.decode_blocks(&mut frame, BlockDecodingStrategy::UptoBytes(plain.len() + 1)).ok()?;
        (has_ended && decoder.can_collect() <= plain.len()).then(|| decoder.read(plain).ok())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(length: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(1);
        let words = std::iter::repeat_with(|| ["plan ", "history ", "material ", "dump\n"][random.usize(..4)]);
        words.flat_map(str::bytes).take(length).collect()
    }

    type Decoder = fn(&[u8], &mut [u8]) -> Option<usize>;
    const DECODERS: [Decoder; 2] = [backend::decompress, in_rust::decompress];

    #[test]
    fn each_library_reads_the_frames_of_the_other_and_those_that_were_made_to_fit() {
        for length in [1000, 300_000, crate::base::limits::CHUNKED_BYTES] {
            let plain = text(length);
            let (own, pure) = (compress(&plain).unwrap(), in_rust::compress(&plain).unwrap());
            let fitted = compress_to_fit(&plain, own.len() + 100).unwrap();
            assert_eq!(fitted.len(), own.len() + 100);
            for (frames, decoder) in [&own, &pure, &fitted].into_iter().flat_map(|it| DECODERS.map(|by| (it, by))) {
                let mut decoded = vec![0; length];
                assert!(decoder(frames, &mut decoded) == Some(length) && decoded == plain);
            }
        }
    }

    #[test]
    #[cfg(feature = "zstd")]
    fn a_prefix_saves_what_it_repeats_at_every_size_and_each_library_reads_the_frame() {
        for length in [2000, 100_000, 300_000, MOST_PREFIXED_BYTES] {
            let mut plain = vec![0; length];
            fastrand::Rng::with_seed(1).fill(&mut plain);
            // This is how a dictionary with tables begins, which a prefix must not be taken for.
            plain[..4].copy_from_slice(&[0x37, 0xa4, 0x30, 0xec]);
            // zstd ignores a prefix that shares its memory with the input.
            let prefix = &plain[..length - 100].to_vec();
            let frame = compress_after(prefix, &plain).unwrap();
            assert!(frame.len() < 200 + length / 500, "{} of {length}", frame.len());
            for decoder in [backend::decompress_after, in_rust::decompress_after] {
                let mut decoded = vec![0; length];
                assert!(decoder(prefix, &frame, &mut decoded) == Some(length) && decoded == plain);
                assert_eq!(decoder(prefix, &frame, &mut decoded[1..]), None);
                assert_eq!(decoder(&prefix[..10], &frame, &mut decoded), None);
            }
        }
    }

    #[test]
    fn bytes_that_do_not_shrink_are_not_compressed() {
        let mut noise = vec![0; 10_000];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        assert_eq!(
            [compress(&noise), compress(b""), compress(b"short"), compress_to_fit(&noise, 9000)],
            [const { None }; 4]
        );
    }

    #[test]
    fn no_damaged_frame_causes_a_panic_and_another_size_is_refused() {
        let (plain, mut random) = (text(3000), fastrand::Rng::with_seed(2));
        let frame = compress(&plain).unwrap();
        assert!(!decompress(&frame, &mut [0; 2999]) && !decompress(&frame, &mut [0; 3001]));
        let mut refused = 0;
        for _ in 0..2000 {
            let mut damaged = frame.clone();
            damaged[random.usize(..frame.len())] = random.u8(..);
            refused += DECODERS.iter().filter(|decoder| decoder(&damaged, &mut [0; 3000]).is_none()).count();
        }
        assert!(refused > 0);
    }
}
