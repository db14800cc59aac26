//! Known values, refusals, and types too deep or too long to write out.

use super::runs;
use crate::{Cursor, Datatype, Distribution, Order, Predefined, Predefined::*, TypeClass, TypeError, TypeErrorKind};

#[test]
fn predefined_types_agree_with_their_tables() {
    for &predefined in Predefined::ALL {
        let (code, datatype) = (predefined as u32, predefined.datatype());
        assert_eq!((Predefined::from_code(code), datatype.size()), (Some(predefined), predefined.size()));
        let dense = datatype.size() > 0 && datatype.extent() == datatype.size() as isize;
        assert_eq!(Predefined::dense_size(code), dense.then_some(datatype.size()));
    }
    for code in [0, 0x200, 0x206, 0x2ff, 0x300, u32::MAX] {
        assert_eq!((Predefined::from_code(code), Predefined::dense_size(code)), (None, None));
    }
    let layout = |pair: Predefined| (pair.size(), pair.datatype().extent(), pair.datatype().0.facts.elements);
    assert_eq!(
        [ShortInt, DoubleInt, LongDoubleInt, TwoInt].map(layout),
        [(6, 8, 2), (12, 16, 2), (20, 32, 2), (8, 8, 2)]
    );
}

#[test]
fn markers_alone_decide_the_bounds() {
    let members = [Int.datatype(), Datatype::resized(&Int.datatype(), 0, 8).unwrap(), Int.datatype()];
    let record = Datatype::structure(&[1; 3], &[0, 16, 48], &members).unwrap();
    assert_eq!((record.lb(), record.extent(), record.true_extent(), record.uniform()), (16, 8, 52, Some(Int)));

    let backwards = Datatype::structure(&[1; 3], &[6, 0, -3], &[Lb, Int, Ub].map(Predefined::datatype)).unwrap();
    let three = Datatype::contiguous(3, &backwards).unwrap();
    assert_eq!((three.lb(), three.extent(), three.uniform()), (-12, 9, Some(Int)));
}

#[test]
fn a_struct_is_padded_to_its_strictest_member() {
    let record = Datatype::structure(&[1, 1], &[0, 8], &[Double, Char].map(Predefined::datatype)).unwrap();
    assert_eq!((record.extent(), record.uniform(), record.dense(1), record.dense(2)), (16, None, Some(0), None));
    assert_eq!(record.footprint(3), Some((0, 41)));
    assert_eq!(record.footprint(usize::MAX), None);
}

#[test]
fn a_very_deep_type_is_built_used_and_dropped_on_a_small_stack() {
    const DEPTH: i64 = 50_000;
    let work = || {
        let mut datatype = Int.datatype();
        for level in 1..=DEPTH {
            // Members of two sizes keep the levels from merging into one loop.
            let member = if level % 2 == 0 { Int } else { Short }.datatype();
            datatype = Datatype::structure(&[1, 1], &[0, 8 * level], &[datatype, member]).unwrap();
        }
        let expected: Vec<_> = (0..=DEPTH as isize).map(|level| (8 * level, 4 - level as usize % 2 * 2)).collect();
        let mut bytes = vec![];
        datatype.encode(&mut bytes);
        for same in [Datatype::decode(&bytes).unwrap().0, datatype.external32_layout().unwrap()] {
            assert_eq!(runs(&same, 1), expected);
        }
        assert_eq!(runs(&datatype, 1), expected);
        assert_eq!((datatype.signature(1).count(), datatype.elements_in(10)), (expected.len(), Some(3)));
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn huge_types_cost_only_their_description() {
    let column = Datatype::vector(1 << 31, 1, 2, &Int.datatype()).unwrap();
    let plane = Datatype::hvector(1 << 20, 1, 1 << 40, &column).unwrap();
    let mut cursor = Cursor::new(&plane, 1);
    cursor.seek(plane.size() - 3);
    assert_eq!(cursor.next_run(9), Some((plane.extent() - 3, 3)));
    assert_eq!(plane.elements_in(plane.size() - 4), Some((1 << 51) - 1));

    let mut doubled = Char.datatype();
    for _ in 0..38 {
        doubled = Datatype::structure(&[1, 1], &[0, 2 * doubled.extent() as i64], &[doubled.clone(), doubled]).unwrap();
    }
    let mut bytes = vec![];
    doubled.encode(&mut bytes);
    assert!(bytes.len() < 1000);
    let mut cursor = Cursor::new(&doubled, 1);
    cursor.seek((1 << 38) - 1);
    assert_eq!(cursor.next_run(9), Some((3isize.pow(38) - 1, 1)));
}

#[test]
fn regular_index_lists_become_one_loop() {
    let places: Vec<_> = (0..1000).flat_map(|block| [5 * block, 5 * block + 1]).collect();
    let datatype = Datatype::indexed_block(1, &places, &Int.datatype()).unwrap();
    let (turns, body) = datatype.items(1);
    assert_eq!((turns.count, turns.stride, turns.size, body.is_none()), (1000, 20, 8, true));
}

#[test]
fn a_file_view_tiles_without_end() {
    let stripe = Datatype::resized(&TwoInt.datatype(), 0, 64).unwrap();
    let mut cursor = Cursor::new(&stripe, usize::MAX);
    cursor.seek_offset((64 << 40) + 3);
    assert_eq!((cursor.position(), cursor.next_run(99)), ((8 << 40) + 3, Some(((64 << 40) + 3, 5))));
}

#[test]
fn absolute_addresses_work_from_a_null_base() {
    let (one, other) = (Box::new(7u8), Box::new(9u8));
    let places = [&other, &one].map(|cell| std::ptr::from_ref::<u8>(cell).expose_provenance() as i64);
    let mut packed = [0; 2];
    let datatype = Datatype::hindexed_block(1, &places, &Byte.datatype()).unwrap();
    // SAFETY: the displacements are the addresses of two live bytes.
    unsafe { Cursor::new(&datatype, 1).pack(std::ptr::null(), &mut packed) };
    assert_eq!(packed, [9, 7]);
}

#[test]
fn fortran_kinds_are_the_smallest_that_fit() {
    let kind = |made: Result<Datatype, TypeError>| made.unwrap().uniform().unwrap();
    assert_eq!([2, 3, 9, 10, 38].map(|r| kind(Datatype::f90_integer(r)).size()), [1, 2, 4, 8, 16]);
    assert_eq!(kind(Datatype::f90_real(Some(6), None)), Real4);
    assert_eq!(kind(Datatype::f90_real(None, Some(38))), Real8);
    assert_eq!(kind(Datatype::f90_complex(Some(30), Some(9))), Complex32);
    assert_eq!(Predefined::match_size(TypeClass::Complex, 16), Ok(Complex16));
    assert_eq!(kind(Datatype::value_index(Double, Int)), DoubleInt);
}

#[test]
fn a_refusal_names_the_argument_and_its_value() {
    use TypeErrorKind::{Argument, Count, Type};
    let int = &Int.datatype();
    let darray =
        |rank, darg, psize| Datatype::darray(2, rank, &[9], &[Distribution::Block(darg)], &[psize], Order::C, int);
    for (made, kind, words) in [
        (Datatype::contiguous(-1, int), Count, "count is -1"),
        (Datatype::contiguous(1 << 61, int), Argument, "count 2305843009213693952 of MPI_INT"),
        (Datatype::vector(1, -2, 1, int), Argument, "blocklength is -2"),
        (Datatype::vector(2, 1, i64::MIN, int), Argument, "stride -9223372036854775808"),
        (Datatype::hvector(i64::MAX, i64::MAX, 0, int), Argument, "do not fit"),
        (Datatype::indexed(&[1, -3], &[0, 0], int), Argument, "array_of_blocklengths[1] is -3"),
        (Datatype::hindexed(&[1, 1], &[i64::MIN, 0], int), Argument, "displacements from -9223372036854775808 to 0"),
        (Datatype::structure(&[1], &[0], &[int; 0]), Argument, "array_of_types has 0 entries"),
        (Datatype::resized(int, i64::MAX, 1), Argument, "and extent 1"),
        (
            Datatype::subarray(&[4], &[3], &[2], Order::C, int),
            Argument,
            "array_of_starts[0] is 2, but must be at most 1",
        ),
        (Datatype::subarray(&[], &[], &[], Order::C, int), Argument, "ndims is 0"),
        (darray(2, None, 2), Argument, "rank is 2"),
        (darray(0, Some(4), 2), Argument, "array_of_dargs[0] is 4, but must be at least 5"),
        (darray(0, None, 3), Argument, "array_of_psizes is [3]"),
        (Datatype::f90_integer(39), Argument, "r is 39"),
        (Datatype::f90_real(Some(34), None), Argument, "p is 34"),
        (Datatype::f90_real(None, None), Argument, "both MPI_UNDEFINED"),
        (Datatype::value_index(Int, Float), Type, "index_type is MPI_FLOAT"),
        (Datatype::value_index(Complex, Int), Type, "value_type is MPI_COMPLEX"),
        (Datatype::decode(&[1, 0, 1, 0, 0, 1]).map(|found| found.0), Type, "malformed"),
        (int.represented(|_| Ok(0)), Type, "extent of MPI_INT is 0"),
    ] {
        let error = made.unwrap_err();
        assert!(error.kind == kind && error.message.contains(words), "{error:?} should say {words}");
    }
}
