//! Tests of datatypes through the crate's public interface.

mod cases;
mod external32;
mod model;
mod properties;

use crate::{Cursor, Datatype};

/// The runs of `count` items, as offsets and lengths.
fn runs(datatype: &Datatype, count: usize) -> Vec<(isize, usize)> {
    let mut cursor = Cursor::new(datatype, count);
    std::iter::from_fn(|| cursor.next_run(usize::MAX)).collect()
}
