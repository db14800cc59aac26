//! The bytes and the layouts of external32.

use super::runs;
use crate::scalar::Scalar;
use crate::{Datatype, Predefined, Predefined::*};

/// Checks both directions on enough items to fill several chunks.
fn converts(predefined: Predefined, native: &[u8], external: &[u8]) {
    const COUNT: usize = 5000;
    let (datatype, native, external) = (predefined.datatype(), native.repeat(COUNT), external.repeat(COUNT));
    let (mut packed, mut unpacked) = (vec![0; COUNT * datatype.external32_size()], vec![0; native.len()]);
    // SAFETY: `native` and `unpacked` hold `COUNT` items.
    let stored = unsafe {
        datatype.pack_external32(native.as_ptr(), COUNT, &mut packed);
        datatype.unpack_external32(unpacked.as_mut_ptr(), COUNT, &external)
    };
    assert!(packed == external && unpacked == native && stored == COUNT * datatype.size(), "{}", predefined.name());
}

#[test]
fn numbers_are_big_endian_and_of_the_standard_size() {
    converts(Char, b"a", b"a");
    converts(Short, &0x0102i16.to_ne_bytes(), &[1, 2]);
    converts(Long, &(-2i64).to_ne_bytes(), &[255, 255, 255, 254]);
    converts(UnsignedLong, &0x8000_0001u64.to_ne_bytes(), &[128, 0, 0, 1]);
    converts(Wchar, &0xac00u32.to_ne_bytes(), &[0xac, 0]);
    converts(Double, &1f64.to_ne_bytes(), &[0x3f, 0xf0, 0, 0, 0, 0, 0, 0]);
    converts(Complex, [1f32, -2.0].map(f32::to_ne_bytes).as_flattened(), &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]);
    converts(LongInt, &[&3i64.to_ne_bytes()[..], &4i32.to_ne_bytes(), &[0; 4]].concat(), &[0, 0, 0, 3, 0, 0, 0, 4]);
}

#[test]
fn long_double_keeps_its_last_bit_as_a_quad() {
    let quad = 0x3fffu128 << 112 | 1 << 49;
    let native = if Scalar::LONG_DOUBLE == Scalar::F80 { 0x3fff_8000_0000_0000_0001 } else { quad };
    converts(LongDouble, &native.to_ne_bytes(), &quad.to_be_bytes());
}

#[test]
fn short_input_stores_only_whole_elements() {
    let (datatype, mut longs) = (Datatype::vector(3, 1, 2, &Long.datatype()).unwrap(), [9i64; 5]);
    // SAFETY: the array covers the vector.
    let stored = unsafe { datatype.unpack_external32(longs.as_mut_ptr().cast(), 1, &[0, 0, 0, 1, 0, 0, 0, 2, 0, 0]) };
    assert_eq!((stored, longs), (16, [1, 9, 2, 9, 9]));
}

#[test]
fn a_file_layout_scales_extents_and_keeps_bytes() {
    let long = &Long.datatype();
    let layout = |datatype: Result<Datatype, _>| {
        let layout = datatype.and_then(|datatype| datatype.external32_layout()).unwrap();
        (runs(&layout, 1), layout.extent())
    };
    assert_eq!(layout(Datatype::vector(2, 1, 3, long)), (vec![(0, 4), (12, 4)], 16));
    assert_eq!(layout(Datatype::hvector(2, 1, 25, long)), (vec![(0, 4), (25, 4)], 29));
    assert_eq!(layout(Datatype::subarray(&[9], &[2], &[1], crate::Order::C, long)), (vec![(4, 8)], 36));
    assert_eq!(layout(Datatype::resized(long, 0, 24)), (vec![(0, 4)], 24));
    assert_eq!(layout(Datatype::contiguous(2, &ShortInt.datatype())), (vec![(0, 12)], 12));
}
