//! The kernels against known values, and every path and position against the portable kernel on one item.

use bytemuck::{Pod, bytes_of, bytes_of_mut};

use super::{Isa, Kernel, Operation, Operation::*, kernel, kernel_for};
use crate::scalar::Scalar;
use crate::{Datatype, Predefined, Predefined::*};

fn apply(kernel: Kernel, left: &[u8], right: &[u8], out: &mut [u8]) {
    assert!(left.len() == out.len() && right.len() == out.len() && out.len().is_multiple_of(kernel.stride()));
    // SAFETY: the three slices are equally long.
    unsafe { kernel.apply(left.as_ptr(), right.as_ptr(), out.as_mut_ptr(), out.len() / kernel.stride()) }
}

fn reduced<T: Pod>(operation: Operation, predefined: Predefined, left: T, right: T) -> T {
    let mut out = T::zeroed();
    apply(kernel(operation, predefined).unwrap(), bytes_of(&left), bytes_of(&right), bytes_of_mut(&mut out));
    out
}

/// Bytes in which zeros of both signs, infinities and NaNs of every width are common.
fn awkward(length: usize, state: &mut u64) -> Vec<u8> {
    let mut bytes = vec![];
    while bytes.len() < length {
        *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let words = [0, 0, 1 << 63, 0x7ff << 52, 0xff << 23, *state | 0x7ff << 52, *state | 0x7fff_7fff, *state];
        bytes.extend(words[(*state >> 40) as usize % words.len()].to_ne_bytes());
    }
    bytes.truncate(length);
    bytes
}

#[test]
fn bits_do_not_depend_on_path_position_or_aliasing() {
    const COUNT: usize = 301;
    let mut state = 1;
    for (&operation, &predefined) in Operation::ALL.iter().flat_map(|op| Predefined::ALL.iter().map(move |ty| (op, ty)))
    {
        let Some(reference) = kernel_for(Isa::Portable, operation, predefined).map(Kernel::packed) else { continue };
        let (size, length) = (predefined.size(), COUNT * predefined.size());
        let (left, right) = (awkward(length, &mut state), awkward(length, &mut state));
        let mut expected = vec![0; length];
        for (at, out) in (0..length).step_by(size).zip(expected.chunks_mut(size)) {
            apply(reference, &left[at..at + size], &right[at..at + size], out);
        }
        for isa in [Isa::Portable, Isa::best()] {
            let kernel = kernel_for(isa, operation, predefined).unwrap().packed();
            for place in 0..3 {
                // One byte in front puts all three arrays off their alignment.
                let mut memory = [&[0], &left[..], &right, &vec![0; length]].concat();
                let [left, right, spare] = [0, 1, 2].map(|array| memory.as_mut_ptr().wrapping_add(1 + array * length));
                // SAFETY: each array holds `COUNT` items.
                unsafe { kernel.apply(left, right, [left, right, spare][place], COUNT) };
                assert!(memory[1 + place * length..][..length] == expected, "{operation:?} on {predefined:?}, {place}");
            }
        }
    }
}

#[test]
fn only_legal_pairs_have_kernels() {
    let legal = |ty| Operation::ALL.iter().copied().filter(|&op| kernel(op, ty).is_some()).collect::<Vec<_>>();
    assert_eq!(legal(Char), [Sum, Min, Max, Prod, Band, Bor, Bxor, Land, Lor, Lxor, Replace, NoOp]);
    assert_eq!(legal(Double), [Sum, Min, Max, Prod, Replace, NoOp]);
    assert_eq!(legal(Complex4), [Sum, Prod, Replace, NoOp]);
    assert_eq!(legal(Byte), [Band, Bor, Bxor, Replace, NoOp]);
    assert_eq!(legal(CBool), [Land, Lor, Lxor, Replace, NoOp]);
    assert_eq!(legal(TwoReal), [MinLoc, MaxLoc, Replace, NoOp]);
    assert_eq!(legal(Wchar), [Replace, NoOp]);
    assert_eq!(legal(Lb), []);
    assert_eq!([0x20, 0x21, 0x3d].map(Operation::from_code), [None, Some(Sum), Some(NoOp)]);
}

#[test]
fn integers_wrap_and_keep_their_sign() {
    assert_eq!(reduced(Sum, Int, i32::MAX, 1), i32::MIN);
    assert_eq!(reduced(Prod, Uint8, 200u8, 2), 144);
    assert_eq!([reduced(Min, Long, -1i64, 1), reduced(Min, UnsignedLong, -1, 1)], [-1, 1]);
    assert_eq!(reduced(Max, Integer16, -1i128, 1 << 100), 1 << 100);
    assert_eq!([Band, Bor, Bxor, Replace, NoOp].map(|op| reduced(op, Short, 12i16, 10)), [8, 14, 6, 10, 12]);
    let truth = [Land, Lor, Lxor].map(|op| reduced(op, Int, [0, 0, 256, 2], [0, -1, 0, 4]));
    assert_eq!(truth, [[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 0]]);
}

#[test]
fn minimum_and_maximum_order_zeros_and_keep_nans() {
    let (left, right) = ([0.0, -0.0, -f64::NAN, 1.0, 2.0], [-0.0, 0.0, 1.0, f64::NAN, -3.0]);
    let bits = |numbers: [f64; 5]| numbers.map(f64::to_bits);
    assert_eq!(bits(reduced(Min, Double, left, right)), bits([-0.0, -0.0, f64::NAN, f64::NAN, -3.0]));
    assert_eq!(bits(reduced(Max, Double, left, right)), bits([0.0, 0.0, f64::NAN, f64::NAN, 2.0]));
}

#[test]
fn wide_and_narrow_reals_round_in_their_own_format() {
    let quad = |exponent: i32| ((0x3fff + exponent) as u128) << 112;
    assert_eq!(reduced(Sum, Real16, quad(0), quad(-112)), quad(0) + 1);
    assert_eq!(reduced(Min, Real16, quad(0) + 1, quad(0)), quad(0));
    assert_eq!(reduced(Prod, Complex32, [0, quad(1)], [0, quad(2)]), [1 << 127 | quad(3), 0]);
    if Scalar::LONG_DOUBLE == Scalar::F80 {
        let extended = |exponent: i32| ((0x3fff + exponent) as u128) << 64 | 1 << 63;
        assert_eq!(reduced(Sum, LongDouble, extended(0) | 0xab << 100, extended(-63)), extended(0) + 1);
        assert_eq!(reduced(Prod, LongDouble, extended(9000), extended(-20)), extended(8980));
        assert_eq!(reduced(Prod, LongDouble, extended(0x4000), 0), 0x7fff_c000 << 48);
    }
    // Half a unit in the last place is a tie, which goes to the even neighbour.
    assert_eq!(reduced(Sum, Float16, [0x3c00u16, 0x3c01], [0x1000; 2]), [0x3c00, 0x3c02]);
    assert_eq!(reduced(Sum, BFloat16, [0x3f80u16, 0x3f81], [0x3b80; 2]), [0x3f80, 0x3f82]);
}

#[test]
fn complex_numbers_add_and_multiply() {
    assert_eq!(reduced(Sum, Complex, [1f32, 2.0], [3.0, 4.0]), [4.0, 6.0]);
    assert_eq!(reduced(Prod, CDoubleComplex, [1f64, 2.0], [3.0, 4.0]), [-5.0, 10.0]);
}

#[test]
fn a_tie_goes_to_the_lower_index() {
    let (left, right) = ([[5, 1], [5, 9], [4, 7]], [[5, 2], [5, -3], [6, 8]]);
    assert_eq!(reduced(MinLoc, TwoInt, left, right), [[5, 1], [5, -3], [4, 7]]);
    assert_eq!(reduced(MaxLoc, TwoInt, left, right), [[5, 1], [5, -3], [6, 8]]);
    assert_eq!(reduced(MaxLoc, TwoReal, [1f32, -1.0], [1.0, -2.0]), [1.0, -2.0]);
}

#[test]
fn any_pair_reduces_without_writing_its_padding() {
    let pair = |value: i8, padding: u8, index: u64| [&[value as u8][..], &[padding; 7], &index.to_ne_bytes()].concat();
    let datatype = Datatype::value_index(Int8, Uint64).unwrap();
    let (left, right) = ([pair(-1, 1, 5), pair(3, 1, u64::MAX)].concat(), [pair(1, 2, 4), pair(3, 2, 6)].concat());
    let mut out = [9; 32];
    apply(datatype.kernel(MinLoc).unwrap(), &left, &right, &mut out);
    assert_eq!(out[..], [pair(-1, 9, 5), pair(3, 9, 6)].concat());
}
