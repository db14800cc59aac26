//! A datatype as bytes, for the target of a one-sided operation and for the launcher's checks: its distinct nodes,
//! children first. Decoding goes through the same checked constructor as any other type.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::shape::{Parts, Piece, Shape, Unit};
use crate::tree::Element;
use crate::{Datatype, Predefined, TypeError};

/// Predefined types go by their codes.
#[derive(Serialize, Deserialize)]
enum Description {
    Named(u32),
    Pair(u32, u32),
    Built { parts: Vec<Part>, unit: Unit, resize: Option<(isize, isize)> },
}

/// A [`Piece`] in numbers that tend to be small, and so take few bytes.
#[derive(Serialize, Deserialize)]
struct Part {
    /// The place of an earlier node.
    child: usize,
    /// From the displacement of the piece before it.
    step: isize,
    length: usize,
    /// The count and the stride, unless it is one block.
    repeats: Option<(usize, isize)>,
}

impl Datatype {
    /// Appends a description, as long as the type's own, from which [`Self::decode`] makes an equal type.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let nodes = self.bottom_up(|node| node.leaf.is_some());
        let places: FxHashMap<_, _> = nodes.iter().map(|datatype| datatype.id()).zip(0..).collect();
        let descriptions: Vec<_> = nodes.iter().map(|datatype| Description::of(datatype, &places)).collect();
        *out = postcard::to_extend(&descriptions, std::mem::take(out)).expect("a vector takes any description");
    }

    /// The type that [`Self::encode`] wrote at the start of `bytes`, and the bytes after it.
    pub fn decode(bytes: &[u8]) -> Result<(Self, &[u8]), TypeError> {
        let decode = || {
            let (descriptions, rest) = postcard::take_from_bytes::<Vec<Description>>(bytes).ok()?;
            let mut nodes = Vec::with_capacity(descriptions.len());
            for description in descriptions {
                nodes.push(description.build(&nodes)?);
            }
            Some((nodes.pop()?, rest))
        };
        decode()
            .ok_or_else(|| TypeError::datatype(format!("an encoded datatype of {} bytes is malformed", bytes.len())))
    }
}

impl Description {
    fn of(datatype: &Datatype, places: &FxHashMap<usize, usize>) -> Self {
        let (shape @ Shape { unit, resize, .. }, mut previous) = (&datatype.0.shape, 0);
        let part = |piece: Piece<&Datatype>| Part {
            child: places[&piece.child.id()],
            step: piece.displacement.wrapping_sub(std::mem::replace(&mut previous, piece.displacement)),
            length: piece.length,
            repeats: (piece.count != 1).then_some((piece.count, piece.stride)),
        };
        match datatype.0.leaf {
            Some(Element::Named(predefined)) => Self::Named(predefined as u32),
            Some(Element::Pair(value, index)) => Self::Pair(value as u32, index as u32),
            None => Self::Built { parts: shape.pieces().map(part).collect(), unit: *unit, resize: *resize },
        }
    }

    fn build(self, earlier: &[Datatype]) -> Option<Datatype> {
        let mut displacement = 0isize;
        let piece = |Part { child, step, length, repeats }| {
            displacement = displacement.wrapping_add(step);
            let (count, stride) = repeats.unwrap_or((1, 0));
            Some(Piece { displacement, count, stride, length, child: earlier.get(child)? })
        };
        match self {
            Self::Named(code) => Predefined::from_code(code).map(Predefined::datatype),
            Self::Pair(value, index) => {
                Datatype::value_index(Predefined::from_code(value)?, Predefined::from_code(index)?).ok()
            }
            Self::Built { parts, unit, resize } => {
                Shape { parts: Parts::of(parts.into_iter().map(piece).collect::<Option<_>>()?), unit, resize }.build()
            }
        }
    }
}
