//! What is known of a type without looking inside it, and how that follows from what is known of its children.

use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::bounds::{Bounds, Span};
use crate::normal::{Loop, Run, Step};
use crate::shape::{List, Piece, Shape};
use crate::tree::Element;
use crate::{Datatype, Predefined};

#[derive(Default)]
pub(crate) struct Facts {
    /// The one element that all the data is made of.
    pub element: Option<Element>,
    /// The one basic type in the signature, pairs being taken apart.
    pub basic: Option<Predefined>,
    pub size: usize,
    pub external_size: usize,
    pub elements: usize,
    pub bounds: Bounds,
    pub lb: isize,
    pub extent: isize,
    /// Whether the data of one item is one run of bytes in order.
    pub single_run: bool,
}

impl Facts {
    pub fn of_basic(predefined: Predefined) -> Self {
        let mut facts = Self { single_run: true, ..Self::default() };
        match predefined {
            Predefined::Lb => facts.bounds.lower = Some(Span::at(0)),
            Predefined::Ub => facts.bounds.upper = Some(Span::at(0)),
            _ => {
                facts.element = Some(Element::Named(predefined));
                facts.basic = Some(predefined);
                facts.size = predefined.size();
                facts.external_size = predefined.external32_size();
                facts.elements = 1;
                facts.extent = facts.size as isize;
                facts.bounds.data = Some(Span { low: 0, high: facts.extent });
                facts.bounds.alignment = predefined.scalar().size();
            }
        }
        facts
    }

    #[inline]
    pub fn is_one_run(&self, count: usize) -> bool {
        self.single_run && (count == 1 || self.extent == self.size as isize)
    }

    /// The normal form, if the data is one run or none.
    #[inline(always)]
    pub fn plain_form(&self) -> Option<Step> {
        self.single_run.then(|| Step::of_runs(Loop::once(self.bounds.data.map_or(0, |data| data.low), self.size)))
    }

    /// `None` on overflow.
    #[inline(always)]
    pub fn append(&mut self, piece: Piece<&Datatype>, scale: isize) -> Option<()> {
        if piece.count == 0 || piece.length == 0 {
            return Some(());
        }
        let child = &piece.child.0.facts;
        let displacement = piece.displacement.checked_mul(scale)?;
        let stride = if piece.count > 1 { piece.stride.checked_mul(scale)? } else { 0 };
        let origins = Span::at(displacement).repeated(piece.count, stride)?.repeated(piece.length, child.extent)?;
        let earlier = self.bounds.data;
        self.bounds.include(&child.bounds, origins)?;
        let Some(data) = child.bounds.data else { return Some(()) };

        let items = piece.count.checked_mul(piece.length)?;
        self.add_items(items, child, earlier.is_none())?;

        let first = displacement + data.low;
        self.single_run &= child.is_one_run(piece.length)
            && (piece.count == 1 || stride == (piece.length * child.size) as isize)
            && earlier.is_none_or(|earlier| earlier.high == first);
        Some(())
    }

    /// Appends every piece, and gives the normal form.
    #[inline(never)]
    pub fn append_all(&mut self, shape: &Shape, scale: isize) -> Option<Step> {
        for index in 0..shape.len() {
            self.append(shape.piece(index), scale)?;
        }
        Some(self.plain_form().unwrap_or_else(|| Step::of_pieces(shape, scale)))
    }

    /// The same, quicker, for a list whose blocks are one run each.
    #[inline(never)]
    pub fn append_list(&mut self, list: &List, scale: isize) -> Option<Step> {
        let (child, (displacements, lengths)) = (&list.child.0.facts, list.displacements_and_lengths());
        let (item, data, blocks) = (child.extent, child.bounds.data?, displacements.len());
        let offset = |index: usize| (displacements[index] as isize).checked_mul(scale)?.checked_add(data.low);
        let bytes = |length: i64| (length as isize).checked_mul(item);
        let (form, span) = match *lengths {
            [length] => {
                let size = bytes(length)?;
                merge(blocks, Some(size as usize), |index| Some((offset(index)?, size)))?
            }
            _ => merge(blocks, None, |index| Some((offset(index)?, bytes(lengths[index])?)))?,
        };
        if let Some(Span { low, high }) = span {
            self.bounds.include(&child.bounds, Span { low: low - data.low, high: high.checked_sub(data.high)? })?;
            self.add_items(form.turns.bytes() / item as usize, child, true)?;
            self.single_run = form.is_run();
        }
        Some(form)
    }

    /// The same for single blocks of basic types, as most structs are.
    #[inline(never)]
    pub fn append_basics(&mut self, pieces: &[Piece], scale: isize) -> Option<Step> {
        let (form, span) = merge(pieces.len(), None, |index| {
            let Piece { displacement, length, child, .. } = &pieces[index];
            let (child, before) = (&child.0.facts, self.size);
            if *length == 0 {
                return Some((0, 0));
            }
            self.add_items(*length, child, before == 0)?;
            self.bounds.alignment = self.bounds.alignment.max(child.bounds.alignment);
            Some((displacement.checked_mul(scale)?, (self.size - before) as isize))
        })?;
        (self.bounds.data, self.single_run) = (span, span.is_none() || form.is_run());
        Some(form)
    }

    #[inline(always)]
    fn add_items(&mut self, items: usize, child: &Self, is_first: bool) -> Option<()> {
        self.size = self.size.checked_add(items.checked_mul(child.size)?).filter(|&size| size as isize >= 0)?;
        self.external_size += items * child.external_size;
        self.elements += items * child.elements;
        self.element = child.element.filter(|_| is_first || self.element == child.element);
        self.basic = child.basic.filter(|_| is_first || self.basic == child.basic);
        Some(())
    }
}

/// The form of so many `blocks`, each of which has an offset and a size, and what they span.
#[inline(always)]
fn merge(
    blocks: usize,
    common_size: Option<usize>,
    mut block: impl FnMut(usize) -> Option<(isize, isize)>,
) -> Option<(Step, Option<Span>)> {
    // A long list is made in place, since it is likely to keep its length.
    const SHORT: usize = 16;
    let mut short = [MaybeUninit::uninit(); SHORT];
    let mut long = (blocks >= SHORT).then(|| Arc::<[Run]>::new_uninit_slice(blocks + 1));
    let room = match &mut long {
        Some(long) => Arc::get_mut(long)?,
        None => &mut short[..],
    };
    let (mut count, mut end, mut start, mut low, mut high) = (0, isize::MAX, 0isize, isize::MAX, isize::MIN);
    for index in 0..blocks {
        let (offset, size) = block(index)?;
        if size > 0 {
            // SAFETY: there are no more runs than blocks.
            unsafe { room.get_unchecked_mut(count) }.write(Run { offset, start: start as usize });
            if offset > end {
                count += 1;
            } else if start == 0 {
                (count, low) = (1, offset);
            } else if offset < end {
                (count, low, high) = (count + 1, low.min(offset), high.max(end));
            }
            (end, start) = (offset.checked_add(size)?, start.checked_add(size)?);
        }
    }
    if count == 0 {
        return Some((Step::default(), None));
    }
    room[count].write(Run { offset: end, start: start as usize });
    // SAFETY: those have been written.
    let runs = unsafe { room[..=count].assume_init_ref() };
    let form = match Step::of_regular_list(runs) {
        Some(form) => form,
        None if count < blocks => Step::of_list(runs.into(), None),
        None if blocks < SHORT => Step::of_list(runs.into(), common_size),
        // SAFETY: as above, and they are all.
        None => Step::of_list(unsafe { long?.assume_init() }, common_size),
    };
    Some((form, Some(Span { low, high: high.max(end) })))
}
