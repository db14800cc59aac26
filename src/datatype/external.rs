//! Data representations other than the machine's: conversion to and from external32, and a type's layout in a file.

use std::mem::MaybeUninit;

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};
use rustc_hash::FxHashMap;

use crate::scalar::{F80_BITS, Scalar};
use crate::shape::{Parts, Shape};
use crate::tree::Element;
use crate::{Cursor, Datatype, Predefined, TypeError};

/// The size of the stack buffer that data is converted in; it stays in the first-level cache.
const CHUNK: usize = 4096;

impl Predefined {
    /// The size in external32, which is never more than the native size.
    pub const fn external32_size(self) -> usize {
        match (self, self.pair_parts()) {
            (_, Some((value, index))) => value.external32_size() + index.external32_size(),
            (Self::Long | Self::UnsignedLong, _) => 4,
            (Self::Wchar, _) => 2,
            _ => self.size(),
        }
    }
}

impl Datatype {
    /// The size of one item in external32.
    pub fn external32_size(&self) -> usize {
        self.0.facts.external_size
    }

    /// Writes `count` items at `base` to the start of `out` in external32. An integer that is narrower there keeps its
    /// low bytes. Panics if `out` is shorter than `count` times [`Self::external32_size`].
    ///
    /// # Safety
    /// The typed buffer must be readable, and must not overlap `out`.
    pub unsafe fn pack_external32(&self, base: *const u8, count: usize, mut out: &mut [u8]) {
        let mut cursor = Cursor::new(self, count);
        let mut chunk = [MaybeUninit::uninit(); CHUNK];
        for (basic, elements) in self.batches(count) {
            // SAFETY: the caller vouches for the typed buffer.
            let native = unsafe { cursor.pack_chunk(base, &mut chunk, elements * basic.size()) };
            let external = out.split_off_mut(..elements * basic.external32_size()).expect("room for all the items");
            convert::<true>(basic, native, external);
        }
    }

    /// Reads external32 `bytes` into up to `count` items at `base`, stopping early after the last whole basic element
    /// that they hold. Gives the native bytes stored.
    ///
    /// # Safety
    /// The typed buffer must be writable, and must not overlap `bytes`.
    pub unsafe fn unpack_external32(&self, base: *mut u8, count: usize, mut bytes: &[u8]) -> usize {
        let mut cursor = Cursor::new(self, count);
        let mut chunk = [0; CHUNK];
        for (basic, wanted) in self.batches(count) {
            let elements = wanted.min(bytes.len() / basic.external32_size());
            let (external, rest) = bytes.split_at(elements * basic.external32_size());
            let native = &mut chunk[..elements * basic.size()];
            convert::<false>(basic, external, native);
            // SAFETY: the caller vouches for the typed buffer.
            unsafe { cursor.unpack(base, native) };
            if elements < wanted {
                break;
            }
            bytes = rest;
        }
        cursor.position()
    }

    /// The signature in runs that fit a chunk.
    fn batches(&self, count: usize) -> impl Iterator<Item = (Predefined, usize)> {
        self.signature(count).flat_map(|(basic, elements)| {
            let most = CHUNK / basic.size();
            (0..elements).step_by(most).map(move |done| (basic, most.min(elements - done)))
        })
    }

    /// This type's layout in a file where each basic type takes `extent_of` it unaligned bytes. Displacements that were
    /// given in extents scale, and those given in bytes stay. The result is made of `MPI_BYTE`.
    pub fn represented<E: From<TypeError>>(
        &self,
        mut extent_of: impl FnMut(Predefined) -> Result<i64, E>,
    ) -> Result<Self, E> {
        let mut rebuilt = FxHashMap::<usize, Self>::default();
        for datatype in self.bottom_up(|_| false) {
            let shape = &datatype.0.shape;
            let replacement = match datatype.0.leaf {
                Some(Element::Named(Predefined::Lb | Predefined::Ub)) => datatype.clone(),
                Some(Element::Named(basic)) if shape.len() == 0 => opaque(basic, extent_of(basic)?)?,
                leaf => {
                    let mut pieces: Vec<_> =
                        shape.pieces().map(|piece| piece.of(&rebuilt[&piece.child.id()])).collect();
                    if let (Some(_), [value, index]) = (leaf, &mut pieces[..]) {
                        index.displacement = value.child.extent();
                    }
                    let overflow = || TypeError::overflow(format_args!("the file's extents for {datatype:?}"));
                    Shape { parts: Parts::of(pieces), ..*shape }.build().ok_or_else(overflow)?
                }
            };
            rebuilt.insert(datatype.id(), replacement);
        }
        Ok(rebuilt[&self.id()].clone())
    }

    /// [`Self::represented`] in external32.
    pub fn external32_layout(&self) -> Result<Self, TypeError> {
        self.represented(|basic| Ok(basic.external32_size() as i64))
    }
}

fn opaque(basic: Predefined, extent: i64) -> Result<Datatype, TypeError> {
    if extent < 1 {
        return Err(TypeError::datatype(format!(
            "the file extent of {} is {extent}, but must be positive",
            basic.name()
        )));
    }
    Datatype::contiguous(extent, Predefined::Byte.as_datatype())
}

/// Converts packed elements of `basic` to external32 if `EXPORT`, and back otherwise.
fn convert<const EXPORT: bool>(basic: Predefined, from: &[u8], to: &mut [u8]) {
    match (basic, basic.scalar()) {
        (Predefined::Long | Predefined::UnsignedLong, _) if EXPORT => {
            map(from, to, |long| (u64::from_ne_bytes(long) as u32).to_be_bytes());
        }
        (Predefined::Long, _) => map(from, to, |long| i64::from(i32::from_be_bytes(long)).to_ne_bytes()),
        (Predefined::UnsignedLong, _) => map(from, to, |long| u64::from(u32::from_be_bytes(long)).to_ne_bytes()),
        (Predefined::Wchar, _) if EXPORT => map(from, to, |wide| (u32::from_ne_bytes(wide) as u16).to_be_bytes()),
        (Predefined::Wchar, _) => map(from, to, |wide| u32::from(u16::from_be_bytes(wide)).to_ne_bytes()),
        (_, Scalar::F80) if EXPORT => map(from, to, |extended| {
            reformat::<X87DoubleExtended, Quad>(u128::from_ne_bytes(extended) & F80_BITS).to_be_bytes()
        }),
        (_, Scalar::F80) => {
            map(from, to, |quad| reformat::<Quad, X87DoubleExtended>(u128::from_be_bytes(quad)).to_ne_bytes());
        }
        (_, scalar) => match scalar.size() {
            2 => map(from, to, |bytes| u16::from_ne_bytes(bytes).to_be_bytes()),
            4 => map(from, to, |bytes| u32::from_ne_bytes(bytes).to_be_bytes()),
            8 => map(from, to, |bytes| u64::from_ne_bytes(bytes).to_be_bytes()),
            16 => map(from, to, |bytes| u128::from_ne_bytes(bytes).to_be_bytes()),
            _ => to.copy_from_slice(from),
        },
    }
}

fn map<const FROM: usize, const TO: usize>(from: &[u8], to: &mut [u8], each: impl Fn([u8; FROM]) -> [u8; TO]) {
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        *to = each(*from);
    }
}

fn reformat<From: FloatConvert<To>, To: Float>(bits: u128) -> u128 {
    From::from_bits(bits).convert(&mut false).value.to_bits()
}
