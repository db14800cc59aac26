//! A type's bounds, as the standard defines them on the type map: markers alone decide a bound where there are any,
//! and otherwise the entries do, with the extent rounded up to the strictest alignment. As in MPICH and Open
//! MPI, a part that was rounded up keeps that padding inside a larger type, even where it is placed out of alignment.

/// The least and the greatest of some displacements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub low: isize,
    pub high: isize,
}

impl Span {
    pub fn at(point: isize) -> Self {
        Self { low: point, high: point }
    }

    /// Covers `count` copies, which is at least one, `stride` apart. `None` on overflow.
    #[inline(always)]
    pub fn repeated(self, count: usize, stride: isize) -> Option<Self> {
        if count == 1 {
            return Some(self);
        }
        let reach = isize::try_from(count - 1).ok()?.checked_mul(stride)?;
        self.plus(Self { low: reach.min(0), high: reach.max(0) })
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Option<Self> {
        Some(Self { low: self.low.checked_add(other.low)?, high: self.high.checked_add(other.high)? })
    }

    #[inline(always)]
    fn union(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        match (one, other) {
            (Some(a), Some(b)) => Some(Self { low: a.low.min(b.low), high: a.high.max(b.high) }),
            _ => one.or(other),
        }
    }
}

/// Where a type map's data and its two kinds of marker lie.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    pub data: Option<Span>,
    pub lower: Option<Span>,
    pub upper: Option<Span>,
    /// The ends of the parts, with their padding.
    pub padded: Option<Span>,
    /// The strictest alignment of any entry, which is a power of two; zero without data.
    pub alignment: usize,
}

impl Bounds {
    /// Adds copies of `child` whose origins cover `origins`. `None` on overflow.
    #[inline(always)]
    pub fn include(&mut self, child: &Self, origins: Span) -> Option<()> {
        #[inline(always)]
        fn widen(ours: &mut Option<Span>, theirs: Option<Span>, origins: Span) -> Option<()> {
            if let Some(theirs) = theirs {
                *ours = Span::union(*ours, Some(theirs.plus(origins)?));
            }
            Some(())
        }
        widen(&mut self.data, child.data, origins)?;
        widen(&mut self.lower, child.lower, origins)?;
        widen(&mut self.upper, child.upper, origins)?;
        widen(&mut self.padded, child.padded, origins)?;
        self.alignment = self.alignment.max(child.alignment);
        Some(())
    }

    /// The lower bound and the extent. `None` if they or the true extent overflow.
    #[inline(always)]
    pub fn resolve(&self) -> Option<(isize, isize)> {
        if let Some(data) = self.data {
            data.high.checked_sub(data.low)?;
        }
        let entries = Span::union(self.data, Span::union(self.lower, self.upper)).unwrap_or(Span::at(0));
        let lb = self.lower.unwrap_or(entries).low;
        let extent = match self.upper {
            Some(upper) => upper.high.checked_sub(lb)?,
            None => {
                let end = self.padded.map_or(entries.high, |padded| padded.high.max(entries.high));
                let unpadded = end.checked_sub(lb)?.unsigned_abs();
                let spare = self.alignment.max(1) - 1;
                isize::try_from(unpadded.checked_add(spare)? & !spare).ok()?
            }
        };
        lb.checked_add(extent).map(|_| (lb, extent))
    }
}
