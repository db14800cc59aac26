//! A datatype as bytes, for the target of a one-sided operation: its distinct nodes, children first, in variable-length
//! integers. Decoding goes through the same checked constructor as any other type.

use rustc_hash::FxHashMap;

use crate::tree::{Element, Piece, Shape, Unit};
use crate::{Datatype, Predefined, TypeError};

// A node starts with a predefined type's code, with `PAIR`, or with a sum of the two flags.
const IN_EXTENTS: usize = 1;
const RESIZED: usize = 2;
const PAIR: usize = 4;

impl Datatype {
    /// Appends a description, as long as the type's own, from which [`Self::decode`] makes an equal type.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut out = Writer(out);
        let nodes = self.bottom_up(|node| node.leaf.is_some());
        let numbers: FxHashMap<_, _> = nodes.iter().map(|datatype| datatype.id()).zip(0..).collect();
        out.unsigned(nodes.len());
        for datatype in nodes {
            match datatype.0.leaf {
                Some(Element::Named(predefined)) => out.unsigned(predefined as usize),
                Some(Element::Pair(value, index)) => {
                    for number in [PAIR, value as usize, index as usize] {
                        out.unsigned(number);
                    }
                }
                None => out.shape(&datatype.0.shape, &numbers),
            }
        }
    }

    /// The type that [`Self::encode`] wrote at the start of `bytes`, and the bytes after it.
    pub fn decode(bytes: &[u8]) -> Result<(Self, &[u8]), TypeError> {
        let mut reader = Reader(bytes);
        let datatype = reader.datatype().ok_or_else(|| {
            let (read, all) = (bytes.len() - reader.0.len(), bytes.len());
            TypeError::datatype(format!("an encoded datatype is malformed after {read} of its {all} bytes"))
        })?;
        Ok((datatype, reader.0))
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    fn shape(&mut self, shape: &Shape, numbers: &FxHashMap<usize, usize>) {
        self.unsigned(IN_EXTENTS * usize::from(shape.unit == Unit::Extents) + shape.resize.map_or(0, |_| RESIZED));
        if let Some((lb, extent)) = shape.resize {
            self.signed(lb);
            self.signed(extent);
        }
        self.unsigned(shape.pieces.len());
        let mut previous = 0;
        for piece in &shape.pieces {
            self.unsigned(numbers[&piece.child.id()] << 1 | usize::from(piece.count != 1));
            self.signed(piece.displacement.wrapping_sub(previous));
            self.unsigned(piece.length);
            if piece.count != 1 {
                self.unsigned(piece.count);
                self.signed(piece.stride);
            }
            previous = piece.displacement;
        }
    }

    fn unsigned(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    fn signed(&mut self, number: isize) {
        self.unsigned((number << 1 ^ number >> 63) as usize);
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn datatype(&mut self) -> Option<Datatype> {
        let mut nodes = Vec::new();
        for _ in 0..self.unsigned()? {
            nodes.push(match self.unsigned()? {
                flags @ ..PAIR => self.shape(flags, &nodes)?.build()?,
                PAIR => Datatype::value_index(named(self.unsigned()?)?, named(self.unsigned()?)?).ok()?,
                code => named(code)?.datatype(),
            });
        }
        nodes.pop()
    }

    fn shape(&mut self, flags: usize, nodes: &[Datatype]) -> Option<Shape> {
        let unit = if flags & IN_EXTENTS == 0 { Unit::Bytes } else { Unit::Extents };
        let resize = if flags & RESIZED == 0 { None } else { Some((self.signed()?, self.signed()?)) };
        let mut pieces = Vec::new();
        let mut displacement = 0isize;
        for _ in 0..self.unsigned()? {
            let header = self.unsigned()?;
            displacement = displacement.wrapping_add(self.signed()?);
            let mut piece = Piece::block(displacement, self.unsigned()?, nodes.get(header >> 1)?);
            if header & 1 == 1 {
                (piece.count, piece.stride) = (self.unsigned()?, self.signed()?);
            }
            pieces.push(piece);
        }
        Some(Shape { pieces, unit, resize })
    }

    fn unsigned(&mut self) -> Option<usize> {
        let mut number = 0u128;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            number |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().ok();
            }
        }
        None
    }

    fn signed(&mut self) -> Option<isize> {
        self.unsigned().map(|number| (number >> 1) as isize ^ -((number & 1) as isize))
    }
}

fn named(code: usize) -> Option<Predefined> {
    Predefined::from_code(code.try_into().ok()?)
}
