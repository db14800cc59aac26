//! Views: which bytes of a file a rank sees. A position in a view counts those bytes, in the file's representation.

use std::sync::Arc;

use ferrule_datatype::{Ascent, Cursor, Datatype, Predefined};

use super::datarep::Datarep;
use super::layout::Layout;
use super::{Amode, File, agree};
use crate::handle::TypeHandle;
use crate::info::Info;
use crate::types::HeldType;
use crate::{Result, types, wait, with};

pub(super) struct View {
    displacement: usize,
    pub datarep: Datarep,
    /// The size of the etype in the file, or 1 if it is empty.
    pub unit: usize,
    /// The filetype as it lies in the file.
    tile: Datatype,
    /// How far position 0 lies from the displacement, if the view has no holes.
    gapless_from: Option<usize>,
    /// The etype and the filetype as the program gave them.
    given: [HeldType; 2],
}

impl View {
    /// The view that a file starts with.
    pub(super) fn of_bytes() -> Result<Self> {
        let byte = TypeHandle(Predefined::Byte as u32);
        Self::new(0, byte, byte, "native", true)
    }

    fn new(
        displacement: usize,
        etype: TypeHandle,
        filetype: TypeHandle,
        datarep: &str,
        writable: bool,
    ) -> Result<Self> {
        let datarep = Datarep::named(datarep)?;
        let lay_out = |handle, argument: &str| {
            let found = types::committed_datatype(handle).and_then(|datatype| Ok((datatype, types::hold(handle)?)));
            let (datatype, held) =
                found.map_err(|error| error!(Type, "{}", error.message().replacen("datatype", argument, 1)))?;
            let laid_out = datarep.lay_out(&datatype)?;
            let ascent = laid_out.ascent();
            check_order(&laid_out, ascent, argument)?;
            let overlaps = writable && ascent != Ascent::Strict;
            require!(!overlaps, Io, "{argument} overlaps itself, which only MPI_MODE_RDONLY allows");
            Ok((laid_out, held))
        };
        let ((element, etype), (tile, filetype)) = (lay_out(etype, "etype")?, lay_out(filetype, "filetype")?);
        let (unit, size) = (element.size(), tile.size());
        require!(
            size.is_multiple_of(unit),
            Arg,
            "filetype has {size} bytes, but must be made of etypes, which have {unit}"
        );
        let gapless_from = tile.dense(2).filter(|_| size > 0).map(|first| first as usize);
        Ok(Self { displacement, datarep, unit: unit.max(1), tile, gapless_from, given: [etype, filetype] })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// The position that lies `offset` etypes after `origin`.
    #[inline]
    pub(super) fn position(&self, origin: usize, offset: i64) -> Result<usize> {
        let position = origin as i128 + i128::from(offset) * self.unit as i128;
        require!(position >= 0, Arg, "offset is {offset}, which lies before the start of the view");
        require!(position <= i64::MAX.into(), Arg, "offset is {offset}, which lies past the end of the largest file");
        Ok(position as usize)
    }

    /// Refuses `len` bytes at `position` unless all of them have offsets in a file.
    #[inline]
    pub(super) fn check_reach(&self, position: usize, len: usize) -> Result<()> {
        if self.gapless_offset(position, len).is_some() { Ok(()) } else { self.check_tiles(position, len) }
    }

    /// Where `len` bytes at `position` start, if the view has no holes and they lie within a file.
    #[inline]
    pub(super) fn gapless_offset(&self, position: usize, len: usize) -> Option<usize> {
        let start = self.displacement.checked_add(self.gapless_from?)?.checked_add(position)?;
        isize::try_from(start.checked_add(len)?).is_ok().then_some(start)
    }

    fn check_tiles(&self, position: usize, len: usize) -> Result<()> {
        let fits = || {
            let end = isize::try_from(position.checked_add(len)?).ok()?;
            let (low, span) = self.tile.footprint((end as usize).div_ceil(self.tile.size()))?;
            let low = usize::try_from(low.checked_add_unsigned(self.displacement)?).ok()?;
            isize::try_from(low + span).ok()
        };
        let (is_nothing, offset) = (len == 0 || self.is_empty(), position / self.unit);
        require!(
            is_nothing || fits().is_some(),
            Arg,
            "{len} bytes at offset {offset} of the view lie outside any file"
        );
        Ok(())
    }

    /// Where `len` bytes at `position` lie in the file.
    #[inline]
    pub(super) fn layout(&self, position: usize, len: usize) -> Result<Layout> {
        match self.gapless_offset(position, len) {
            Some(start) if len > 0 => Ok(Layout::of_piece(start, len)),
            _ => self.layout_of_tiles(position, len),
        }
    }

    fn layout_of_tiles(&self, position: usize, len: usize) -> Result<Layout> {
        self.check_reach(position, len)?;
        let mut layout = Layout::default();
        if len > 0 && !self.is_empty() {
            let mut cursor = Cursor::new(&self.tile, (position + len).div_ceil(self.tile.size()));
            cursor.seek(position);
            while let Some(runs) = cursor.next_runs(position + len - cursor.position(), usize::MAX) {
                layout.push(self.displacement, runs);
            }
        }
        Ok(layout)
    }

    /// The offset in the file of the byte at `position`.
    pub(super) fn byte_offset(&self, position: usize) -> Result<usize> {
        let layout = self.layout(position, 1)?;
        Ok(super::layout::pieces(layout.strips()).next().map_or(self.displacement, |piece| piece.start))
    }

    /// The position of the first etype that has no byte in a file of `size` bytes.
    pub(super) fn end_of_file(&self, size: usize) -> usize {
        let mut cursor = Cursor::new(&self.tile, usize::MAX);
        cursor.seek_offset(size as isize - self.displacement as isize);
        cursor.position().next_multiple_of(self.unit)
    }
}

/// The standard wants displacements that never decrease. Programs also read through blocks that overlap, so it is enough
/// that no block starts before the previous one. The class is the one that programs know from other MPIs.
fn check_order(datatype: &Datatype, ascent: Ascent, argument: &str) -> Result<()> {
    let lowest = datatype.true_lb();
    require!(lowest >= 0, Io, "{argument} has the displacement {lowest}, but must have none that is negative");
    if ascent != Ascent::None {
        return Ok(());
    }
    let (mut cursor, mut previous) = (Cursor::new(datatype, 1), 0);
    while let Some((next, _)) = cursor.next_run(usize::MAX) {
        require!(
            next >= previous,
            Io,
            "{argument} has the displacement {next} after {previous}, but they must not decrease"
        );
        previous = next;
    }
    Ok(())
}

impl File {
    /// A `displacement` of `None` is `MPI_DISPLACEMENT_CURRENT`.
    pub fn set_view(
        &self,
        displacement: Option<i64>,
        etype: TypeHandle,
        filetype: TypeHandle,
        datarep: &str,
        info: &Info,
    ) -> Result<()> {
        let (team, writable) = (self.team(), !self.amode.contains(Amode::RDONLY));
        let view = self
            .check_displacement(displacement)
            .and_then(|start| View::new(start, etype, filetype, datarep, writable));
        let view = wait::block_on(async {
            // Most views need no more than one vote.
            let is_plain = view.is_ok() && displacement.is_some() && !self.shared_pointer.has_moved();
            if agree::is_unanimous(&team, is_plain.then_some(datarep)).await? {
                return view.map(Arc::new);
            }
            let mut view = agree::on_argument(&team, view, "datarep", datarep).await?;
            let reached = agree::through_leader(&team, || self.shared_pointer.update(|_| Ok(0))).await?;
            self.shared_pointer.forget_moves();
            if displacement.is_none() {
                view.displacement = self.view().byte_offset(reached)?;
            }
            Result::Ok(Arc::new(view))
        })?;
        self.take_hints(info);
        let mut current = self.current();
        (current.view, current.pointer) = (view, 0);
        Ok(())
    }

    fn check_displacement(&self, displacement: Option<i64>) -> Result<usize> {
        match (displacement, self.amode.contains(Amode::SEQUENTIAL)) {
            (None, true) => Ok(0),
            (None, false) => Err(error!(Arg, "disp is MPI_DISPLACEMENT_CURRENT, which needs MPI_MODE_SEQUENTIAL")),
            (Some(disp), true) => {
                Err(error!(Arg, "disp is {disp}, but MPI_MODE_SEQUENTIAL needs MPI_DISPLACEMENT_CURRENT"))
            }
            (Some(disp), false) => {
                usize::try_from(disp).map_err(|_| error!(Arg, "disp is {disp}, but must not be negative"))
            }
        }
    }

    /// The displacement, handles for the etype and the filetype, and the name of the representation.
    pub fn describe_view(&self) -> (i64, [TypeHandle; 2], String) {
        let view = self.view();
        let handles = with(|engine| view.given.each_ref().map(|held| engine.handle_for(held)));
        (view.displacement as i64, handles, view.datarep.name().into())
    }

    pub fn type_extent(&self, handle: TypeHandle) -> Result<i64> {
        let datatype = crate::types::datatype(handle)?;
        Ok(self.view().datarep.lay_out(&datatype)?.extent() as i64)
    }
}
