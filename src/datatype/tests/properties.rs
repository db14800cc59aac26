//! Random types against the naive type map, from a fixed seed.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::model::{Model, models};
use super::runs;
use crate::{Ascent, Cursor, Datatype};

/// Memory that covers some offsets, which may be negative, with a margin.
#[derive(Clone, Debug, PartialEq)]
struct Memory {
    bytes: Vec<u8>,
    origin: isize,
}

impl Memory {
    fn new(offsets: &[isize], seed: usize) -> Self {
        let (low, high) = offsets.iter().fold((0, 0), |(low, high), &at| (at.min(low), at.max(high)));
        Self { bytes: noise((high - low) as usize + 128, seed), origin: 64 - low }
    }

    fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(self.origin)
    }

    fn gather(&self, offsets: &[isize]) -> Vec<u8> {
        offsets.iter().map(|at| self.bytes[(self.origin + at) as usize]).collect()
    }

    fn scattered(&self, offsets: &[isize], bytes: &[u8]) -> Self {
        let mut memory = self.clone();
        for (at, &byte) in offsets.iter().zip(bytes) {
            memory.bytes[(self.origin + at) as usize] = byte;
        }
        memory
    }
}

fn noise(length: usize, seed: usize) -> Vec<u8> {
    (0..length).map(|at| ((at + seed * 7919).wrapping_pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
}

fn check_description(datatype: &Datatype, model: &Model) {
    let offsets = model.offsets(1);
    let low = offsets.iter().copied().min().unwrap_or(0);
    let high = offsets.iter().map(|at| at + 1).max().unwrap_or(0);
    assert_eq!(
        (datatype.size(), datatype.lb() as i64, datatype.extent() as i64),
        (offsets.len(), model.lb(), model.extent())
    );
    assert_eq!((datatype.true_lb(), datatype.true_extent()), (low, high - low));
    assert_eq!(datatype.ascent() != Ascent::None, model.data().map(|entry| entry.1).is_sorted());
    assert_eq!(datatype.ascent() == Ascent::Strict, offsets.is_sorted_by(|earlier, later| earlier < later));
    let signature = datatype.signature(2).flat_map(|(basic, count)| std::iter::repeat_n(basic, count));
    assert!(signature.eq(model.data().chain(model.data()).map(|entry| entry.0)));
    for count in 0..3 {
        let offsets = model.offsets(count);
        let expected: Vec<_> = offsets.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len())).collect();
        assert_eq!(runs(datatype, count), expected);
        assert_eq!(datatype.dense(count), (expected.len() < 2).then(|| offsets.first().copied().unwrap_or(0)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bounds_signature_and_runs_match_the_type_map(model in models()) {
        check_description(&model.datatype, &model);
    }

    #[test]
    fn a_decoded_type_is_the_same_and_a_cut_encoding_is_refused(model in models(), cut in 0..9999usize) {
        let mut bytes = vec![];
        model.datatype.encode(&mut bytes);
        assert!(Datatype::decode(&bytes[..cut % bytes.len()]).is_err());
        bytes.push(42);
        let (decoded, rest) = Datatype::decode(&bytes).unwrap();
        assert_eq!((rest, decoded.uniform()), (&[42][..], model.datatype.uniform()));
        check_description(&decoded, &model);
    }

    #[test]
    fn elements_and_bytes_convert_both_ways(model in models()) {
        let mut bytes = 0;
        for (elements, (basic, _)) in model.data().chain(model.data()).enumerate() {
            assert_eq!(model.datatype.elements_in(bytes), Some(elements));
            assert_eq!(model.datatype.bytes_of_elements(elements), Some(bytes));
            assert_eq!(model.datatype.elements_in(bytes + 1), (basic.size() == 1).then_some(elements + 1));
            bytes += basic.size();
        }
    }

    #[test]
    fn the_cursor_resumes_and_seeks_at_any_byte(
        model in models(),
        count in prop_oneof![6 => 1..9usize, 1 => 60..150usize],
        moves in vec((proptest::option::weighted(0.3, 0..99_999usize), prop_oneof![0..20usize, 0..9000usize]), 1..12),
    ) {
        let offsets = model.offsets(count);
        let mut memory = Memory::new(&offsets, 0);
        let mut cursors: [_; 3] = std::array::from_fn(|_| Cursor::new(&model.datatype, count));
        let mut position = 0;
        for (seek, length) in moves {
            if let Some(target) = seek {
                position = target % (offsets.len() + 1);
                cursors.iter_mut().for_each(|cursor| cursor.seek(position));
            }
            let part = &offsets[position..offsets.len().min(position + length)];
            let [packer, unpacker, lister] = &mut cursors;
            let (mut packed, fresh) = (vec![0; part.len()], noise(part.len(), position + 1));
            // SAFETY: the memory covers every offset.
            unsafe { packer.pack(memory.base(), &mut packed) };
            assert_eq!(packed, memory.gather(part));
            let expected = memory.scattered(part, &fresh);
            // SAFETY: as above.
            unsafe { unpacker.unpack(memory.base(), &fresh) };
            assert_eq!(memory, expected);
            let mut listed = vec![];
            while let Some((at, run)) = lister.next_run(length - listed.len()) {
                listed.extend(at..at + run as isize);
            }
            assert_eq!(listed, part);
            position += part.len();
            assert!(cursors.iter().all(|cursor| cursor.position() == position));
        }
    }

    #[test]
    fn whole_items_move_with_no_cursor(model in models(), count in prop_oneof![6 => 1..9usize, 1 => 60..150usize]) {
        let offsets = model.offsets(count);
        let (mut memory, mut packed, fresh) = (Memory::new(&offsets, 0), vec![0; offsets.len()], noise(offsets.len(), 1));
        // SAFETY: the memory covers every offset.
        unsafe { model.datatype.pack(memory.base(), offsets.len(), 0, &mut packed) };
        assert_eq!(packed, memory.gather(&offsets));
        let expected = memory.scattered(&offsets, &fresh);
        // SAFETY: as above.
        unsafe { model.datatype.unpack(memory.base(), offsets.len(), 0, &fresh) };
        assert_eq!(memory, expected);
    }

    #[test]
    fn seeking_an_offset_counts_the_bytes_before_it(model in models(), offset in -20..400isize) {
        let offsets = model.offsets(3);
        if offsets.is_sorted() {
            let mut cursor = Cursor::new(&model.datatype, 3);
            cursor.seek_offset(offset);
            assert_eq!(cursor.position(), offsets.partition_point(|&at| at < offset));
        }
    }
}
