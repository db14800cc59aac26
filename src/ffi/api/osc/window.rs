//! Making, asking about and freeing windows.

use ferrule_engine::handle::Handle;
use ferrule_engine::osc::create::{self, Parameters};
use ferrule_engine::osc::regions;
use ferrule_engine::{Result, with};

use crate::arg::*;

pub fn win_create(
    base: Address,
    size: Aint,
    disp_unit: Displacement,
    info: Hints,
    comm: Comm,
    win: Out<Win>,
) -> Result<()> {
    let parameters = Parameters { flavor: WinFlavor::Create, base: base.0, size, unit: disp_unit, hints: info };
    win.set(create::create(comm, parameters)?.0)
}

pub fn win_create_dynamic(info: Hints, comm: Comm, win: Out<Win>) -> Result<()> {
    win.set(create::create(comm, Parameters { flavor: WinFlavor::Dynamic, base: 0, size: 0, unit: 1, hints: info })?.0)
}

fn allocate(
    flavor: WinFlavor,
    size: Aint,
    unit: Displacement,
    hints: Hints,
    comm: Comm,
    baseptr: OutAddress,
) -> Result<Win> {
    let (win, base) = create::create(comm, Parameters { flavor, base: 0, size, unit, hints })?;
    baseptr.set(base);
    Ok(win)
}

pub fn win_allocate(
    size: Aint,
    disp_unit: Displacement,
    info: Hints,
    comm: Comm,
    baseptr: OutAddress,
    win: Out<Win>,
) -> Result<()> {
    win.set(allocate(WinFlavor::Allocate, size, disp_unit, info, comm, baseptr)?)
}

pub fn win_allocate_shared(
    size: Aint,
    disp_unit: Displacement,
    info: Hints,
    comm: Comm,
    baseptr: OutAddress,
    win: Out<Win>,
) -> Result<()> {
    win.set(allocate(WinFlavor::Shared, size, disp_unit, info, comm, baseptr)?)
}

pub fn win_shared_query(
    win: Win,
    rank: Dest,
    size: Out<Size>,
    disp_unit: Out<Displacement>,
    baseptr: OutAddress,
) -> Result<()> {
    let (base, bytes, unit) = with(|engine| engine.shared_part(win, rank.0))?;
    baseptr.set(base);
    size.set(bytes).and(disp_unit.set(unit as i64))
}

pub fn win_attach(win: Win, base: Address, size: Aint) -> Result<()> {
    regions::attach(win, base.0, size)
}

pub fn win_detach(win: Win, base: ConstAddress) -> Result<()> {
    regions::detach(win, base.0)
}

pub fn win_free(win: InOut<Win>) -> Result<()> {
    create::free(win.value)?;
    win.set(Win::NULL)
}

pub fn win_get_group(win: Win, group: Out<Group>) -> Result<()> {
    group.set(with(|engine| engine.window_group(win).map(|members| engine.add_group(members)))?)
}

pub fn win_get_info(win: Win, info_used: Out<Hints>) -> Result<()> {
    info_used.set(with(|engine| engine.window_hints(win))?)
}

pub fn win_set_info(win: Win, info: Hints) -> Result<()> {
    with(|engine| engine.set_window_hints(win, info))
}
