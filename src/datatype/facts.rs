//! What is known of a type without looking inside it, and how that follows from what is known of its children.

use std::sync::Arc;

use crate::bounds::{Bounds, Span};
use crate::normal::{Loop, Run, Step};
use crate::shape::{List, Piece};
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
    /// The displacement of the last basic element, if displacements never decrease.
    pub last_ascending: Option<isize>,
    /// Whether some byte of one item lies at or before an earlier one.
    pub doubles_back: bool,
}

impl Facts {
    pub fn of_basic(predefined: Predefined) -> Self {
        let mut facts = Self { single_run: true, last_ascending: Some(0), ..Self::default() };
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
        let block = data.repeated(piece.length, child.extent)?;
        self.doubles_back |= child.doubles_back
            || earlier.is_some_and(|earlier| first < earlier.high)
            || (piece.length > 1 && child.extent < data.high.saturating_sub(data.low))
            || (piece.count > 1 && stride < block.high.saturating_sub(block.low));
        self.last_ascending = match (self.last_ascending, child.last_ascending) {
            (Some(earlier), Some(last)) if earlier <= first => last_of(last, data.low, piece.length, child.extent)
                .and_then(|last| last_of(last, data.low, piece.count, stride)?.checked_add(displacement)),
            _ => None,
        };
        Some(())
    }

    /// Does the work of [`Self::append`] for a whole list whose blocks are one run each, and gives its form too.
    #[inline(never)]
    pub fn append_list(&mut self, list: &List, scale: isize) -> Option<Step> {
        let (child, (displacements, lengths)) = (&list.child.0.facts, list.displacements_and_lengths());
        let (item, data) = (child.extent, child.bounds.data?);
        let bytes = |length: i64| (length as isize).checked_mul(item);
        let (runs, is_ordered, common_size) = match *lengths {
            [length] => {
                let size = bytes(length)?;
                let (runs, is_ordered) = merge(displacements, scale, data.low, |_| Some(size))?;
                let is_unmerged = runs.len() > displacements.len();
                (runs, is_ordered, is_unmerged.then_some(size as usize))
            }
            _ => merge(displacements, scale, data.low, |index| bytes(lengths[index]))
                .map(|(runs, is_ordered)| (runs, is_ordered, None))?,
        };
        let [first, .., end] = *runs else { return Some(Step::default()) };
        // How far the last basic element starts before the end of a run.
        let tail = data.high - child.last_ascending?;
        let (mut low, mut high, mut descends) = (first.offset, end.offset, false);
        if !is_ordered {
            let mut last = isize::MIN;
            for [run, next] in runs.array_windows() {
                let end = run.offset + (next.start - run.start) as isize;
                descends |= run.offset < std::mem::replace(&mut last, end - tail);
                (low, high) = (low.min(run.offset), high.max(end));
            }
        }
        self.bounds.include(&child.bounds, Span { low: low - data.low, high: high.checked_sub(data.high)? })?;
        self.add_items(end.start / item as usize, child, true)?;
        (self.single_run, self.doubles_back) = (runs.len() == 2, !is_ordered);
        self.last_ascending = (!descends).then_some(end.offset - tail);
        Some(Step::of_list(runs, common_size))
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

/// Where the last element starts in `count` copies, `step` apart, of data from `low` whose own last starts at `last`. `None`
/// if the copies do not ascend.
#[inline(always)]
fn last_of(last: isize, low: isize, count: usize, step: isize) -> Option<isize> {
    if count == 1 {
        return Some(last);
    }
    if step < last.checked_sub(low)? { None } else { last.checked_add((count - 1) as isize * step) }
}

/// The runs of a list whose blocks have `size_of` their index, and whether each lies after the one before it.
#[inline(always)]
fn merge(
    displacements: &[i64],
    scale: isize,
    shift: isize,
    size_of: impl Fn(usize) -> Option<isize>,
) -> Option<(Arc<[Run]>, bool)> {
    let mut runs = Arc::<[Run]>::new_uninit_slice(displacements.len() + 1);
    let room = Arc::get_mut(&mut runs)?;
    let (mut count, mut end, mut start, mut is_ordered) = (0, isize::MIN, 0isize, true);
    for (index, &displacement) in displacements.iter().enumerate() {
        let size = size_of(index)?;
        if size == 0 {
            continue;
        }
        let offset = (displacement as isize).checked_mul(scale)?.checked_add(shift)?;
        // SAFETY: there are no more runs than blocks.
        unsafe { room.get_unchecked_mut(count) }.write(Run { offset, start: start as usize });
        if offset > end {
            count += 1;
        } else if offset < end || count == 0 {
            (is_ordered, count) = (is_ordered && count == 0, count + 1);
        }
        (end, start) = (offset.checked_add(size)?, start.checked_add(size)?);
    }
    room[count].write(Run { offset: end, start: start as usize });
    // SAFETY: the runs up to `count` have been written.
    let runs = unsafe {
        if count == displacements.len() { runs.assume_init() } else { runs[..=count].assume_init_ref().into() }
    };
    Some((runs, is_ordered))
}
