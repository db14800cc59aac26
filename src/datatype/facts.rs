//! What is known of a type without looking inside it, and how that follows from what is known of its children.

use crate::bounds::{Bounds, Span};
use crate::normal::{Run, Step};
use crate::shape::{Block, Piece};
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

    /// Takes in a piece that has blocks and items. `None` on overflow.
    #[inline]
    pub fn append(&mut self, piece: Piece<&Datatype>, scale: isize) -> Option<()> {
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
        self.last_ascending = self.last_ascending.filter(|&last| last <= first).and_then(|_| {
            let mut last = child.last_ascending?;
            for (count, step) in [(piece.length, child.extent), (piece.count, stride)] {
                if count > 1 && step < last.checked_sub(data.low)? {
                    return None;
                }
                last = last.checked_add((count - 1) as isize * step)?;
            }
            last.checked_add(displacement)
        });
        Some(())
    }

    /// Does the work of [`Self::append`] for a whole list whose blocks are one run each, and gives its form too.
    pub fn append_list(&mut self, blocks: &[Block], child: &Self, scale: isize) -> Option<Step> {
        let (item, data) = (child.extent, child.bounds.data?);
        // How far the last basic element starts before the end of a run.
        let tail = data.high - child.last_ascending?;
        let mut runs = Vec::with_capacity(blocks.len() + 1);
        let (mut low, mut high, mut end, mut size) = (isize::MAX, isize::MIN, isize::MIN, 0isize);
        let (mut doubles_back, mut descends) = (false, false);
        for &Block { displacement, length } in blocks.iter().filter(|block| block.length > 0) {
            let offset = displacement.checked_mul(scale)?.checked_add(data.low)?;
            let bytes = isize::try_from(length).ok()?.checked_mul(item)?;
            if offset < high {
                doubles_back = true;
                descends |= offset < end - tail;
            }
            if offset != end || size == 0 {
                runs.push(Run { offset, start: size as usize });
            }
            (end, size) = (offset.checked_add(bytes)?, size.checked_add(bytes)?);
            (low, high) = (low.min(offset), high.max(end));
        }
        if size == 0 {
            return Some(Step::default());
        }
        self.bounds.include(&child.bounds, Span { low: low - data.low, high: high.checked_sub(data.high)? })?;
        self.add_items((size / item) as usize, child, true)?;
        (self.single_run, self.doubles_back) = (runs.len() == 1, doubles_back);
        self.last_ascending = (!descends).then_some(end - tail);
        runs.push(Run { offset: end, start: size as usize });
        Some(Step::of_list(runs))
    }

    #[inline]
    fn add_items(&mut self, items: usize, child: &Self, is_first: bool) -> Option<()> {
        self.size = self.size.checked_add(items.checked_mul(child.size)?).filter(|&size| size as isize >= 0)?;
        self.external_size += items * child.external_size;
        self.elements += items * child.elements;
        self.element = child.element.filter(|_| is_first || self.element == child.element);
        self.basic = child.basic.filter(|_| is_first || self.basic == child.basic);
        Some(())
    }
}
