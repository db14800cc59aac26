//! Compares type signatures. Basic types must be the same by name, as MPI says, except that `MPI_PACKED` and `MPI_BYTE`
//! match any bytes.

use ferrule_datatype::{Datatype, Predefined};
use ferrule_protocol::observe::{Signature, Unit};

/// The first place at which two signatures differ.
#[derive(Debug, PartialEq)]
pub struct Mismatch {
    byte: usize,
    pub sent: Predefined,
    pub received: Predefined,
}

impl Mismatch {
    /// Empty if the descriptions of the two sides already show the mismatch.
    pub fn detail(&self, sent: &Signature, received: &Signature) -> String {
        if matches!((&sent.unit, &received.unit), (Unit::Predefined(_), Unit::Predefined(_))) {
            return String::new();
        }
        format!(": at byte {} of the data, {} meets {}", self.byte, self.sent.name(), self.received.name())
    }
}

fn datatype(typed: &Signature) -> Option<Datatype> {
    match &typed.unit {
        Unit::Predefined(code) => Predefined::from_code(*code).map(Predefined::datatype),
        Unit::Derived(encoded) => Datatype::decode(encoded).ok().map(|(datatype, _)| datatype),
    }
}

pub fn bytes(typed: &Signature) -> usize {
    datatype(typed).map_or(0, |datatype| datatype.size().saturating_mul(typed.count))
}

pub fn describe(typed: &Signature) -> String {
    match (&typed.unit, datatype(typed)) {
        (Unit::Predefined(code), _) if let Some(unit) = Predefined::from_code(*code) => {
            format!("{} x {}", typed.count, unit.name())
        }
        (_, datatype) => format!("{} x a derived type of {} bytes", typed.count, datatype.map_or(0, |it| it.size())),
    }
}

/// Compares up to the end of the shorter one.
pub fn mismatch(sent: &Signature, received: &Signature) -> Option<Mismatch> {
    if sent.unit == received.unit {
        return None;
    }
    let (left, right) = (datatype(sent)?, datatype(received)?);
    let runs = |datatype, count| {
        Datatype::signature(datatype, count).map(|(basic, count)| (basic, count.saturating_mul(basic.size())))
    };
    let (mut lefts, mut rights) = (runs(&left, sent.count), runs(&right, received.count));
    let (mut ours, mut theirs, mut byte) = (lefts.next()?, rights.next()?, 0);
    let is_untyped = |basic| matches!(basic, Predefined::Packed | Predefined::Byte);
    loop {
        if ours.0 != theirs.0 && !is_untyped(ours.0) && !is_untyped(theirs.0) {
            return Some(Mismatch { byte, sent: ours.0, received: theirs.0 });
        }
        let step = ours.1.min(theirs.1);
        byte += step;
        // Both are at the start of an item again, so the rest repeats what has been compared.
        if byte.is_multiple_of(left.size()) && byte.is_multiple_of(right.size()) {
            return None;
        }
        ours = if ours.1 == step { lefts.next()? } else { (ours.0, ours.1 - step) };
        theirs = if theirs.1 == step { rights.next()? } else { (theirs.0, theirs.1 - step) };
    }
}
