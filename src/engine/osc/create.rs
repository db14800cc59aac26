//! Making and freeing windows. Members exchange their parameters, from which each works out the same layout and path.
//! Then they exchange outcomes, so that all of them get the window or none does.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytemuck::{Pod, Zeroable};
use ferrule_pml::Context;
use ferrule_sys::fence::AcrossProcesses;
use ferrule_sys::{exports, host, remote, tunable};
use once_cell::sync::Lazy;

use super::control::Control;
use super::epoch::{Claim, Epoch};
use super::memory::Memory;
use super::regions::Regions;
use super::segment::{Layout, Segment};
use super::wire::Ask;
use super::{Entry, Member, Port, Window, hints};
use crate::coll::{Team, share};
use crate::comm::SUBCONTEXTS;
use crate::handle::{CommHandle, WinHandle};
use crate::info::Info;
use crate::object::attribute::{self, PredefinedKey, Preset, WinFlavor};
use crate::object::errhandler::Handler;
use crate::{Engine, Result, wait, with};

tunable!(
    FORCE_MESSAGES,
    "osc_force_messages",
    tunable::Kind::Flag { default: false },
    "Whether one-sided calls travel as messages even where the target's memory could be reached directly."
);

/// Other members read and write this, to find out whether single copy works.
static PROBE: AtomicU64 = AtomicU64::new(0);
static FENCES: Lazy<Option<AcrossProcesses>> = Lazy::new(AcrossProcesses::enable);

/// What a member asks for. `base` counts only for `MPI_Win_create`.
pub struct Parameters {
    pub flavor: WinFlavor,
    pub base: usize,
    pub size: i64,
    pub unit: i64,
    pub hints: Info,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MemberInfo {
    context: u64,
    base: usize,
    size: usize,
    unit: usize,
    alignment: usize,
    probe: u64,
    host: u64,
    pid_space: u64,
    pid: u32,
    flags: u32,
}

/// The flags of a [`MemberInfo`]. Each counts only if every member has it.
const NEAR: u32 = 1;
const DIRECT: u32 = 2;
const SINGLE_COPY: u32 = 4;
const HAS_FENCES: u32 = 8;
const SPREAD: u32 = 16;
/// Members on one host may map a shared window though their messages take a network.
const MAY_MAP: u32 = 32;

impl Parameters {
    fn is_private(&self) -> bool {
        matches!(self.flavor, WinFlavor::Create | WinFlavor::Dynamic)
    }

    fn check(&self) -> Result<()> {
        let Parameters { size, unit, .. } = *self;
        require!(size >= 0, Size, "size is {size}, but must not be negative");
        require!(unit > 0, Disp, "disp_unit is {unit}, but must be positive");
        let placed = self.flavor != WinFlavor::Create || self.base != 0 || size == 0;
        require!(placed, Arg, "base is a null pointer, but must hold {size} bytes");
        Ok(())
    }

    fn member_info(&self, engine: &mut Engine, team: &Team, near: bool) -> MemberInfo {
        let flags = [
            (NEAR, near),
            (MAY_MAP, ferrule_rte::Policy::current() == ferrule_rte::Policy::Abort),
            // A rank could die while it holds a lock in shared memory.
            (DIRECT, !FORCE_MESSAGES.is_on() && !crate::failure::is_survivable()),
            (SINGLE_COPY, team.size() == 1 || ferrule_btl::SINGLE_COPY.is_on()),
            (HAS_FENCES, !self.is_private() && FENCES.is_some()),
            (SPREAD, self.flavor != WinFlavor::Shared || self.hints.is_true(hints::NONCONTIGUOUS)),
        ];
        let alignment = self.hints.get("mpi_minimum_memory_alignment").and_then(|text| text.trim().parse().ok());
        MemberInfo {
            context: engine.allocate_context().0,
            base: self.base,
            size: self.size as usize,
            unit: self.unit as usize,
            alignment: alignment.filter(|bytes: &usize| bytes.is_power_of_two() && !self.is_private()).unwrap_or(1),
            probe: PROBE.as_ptr() as u64,
            host: if self.flavor == WinFlavor::Shared { host::identity() } else { 0 },
            pid_space: host::pid_space(),
            pid: exports::lasting_thread_id(),
            flags: flags.iter().map(|&(flag, holds)| if holds { flag } else { 0 }).sum(),
        }
    }
}

impl MemberInfo {
    fn allows_single_copy(&self) -> bool {
        // In another PID namespace the id is some other process's, and perhaps our own.
        if self.pid_space != host::pid_space() {
            return false;
        }
        let mut byte = 0;
        // SAFETY: the byte is ours, and the probe is there to be written.
        unsafe { remote::read(self.pid, self.probe, &mut byte, 1).and(remote::write(self.pid, self.probe, &byte, 1)) }
            .inspect_err(|error| log::debug!("no single copy with process {}: {error}", self.pid))
            .is_ok()
    }
}

/// Collective. Returns the window and the address of this member's memory.
pub fn create(comm: CommHandle, parameters: Parameters) -> Result<(WinHandle, usize)> {
    let (team, is_near, hints) = with(|engine| {
        let session = engine.intracomm(comm, "comm")?.session;
        parameters.check()?;
        engine.disable_replay("it has made a window");
        let team = Team::next(engine, comm)?;
        let is_near = engine.pml().router.sharing_test(team.group().peers());
        Result::Ok((team, is_near, engine.first_window_hints(session, &parameters.hints)))
    })?;
    let near = is_near();
    let part = with(|engine| parameters.member_info(engine, &team, near));
    let window = Arc::new(wait::block_on(agree(&team, &parameters, part))?);
    if window.is_served() {
        window.start_server();
    }
    if window.control.is_none() && team.size() > 1 {
        with(|engine| engine.main.leave_work());
    }
    let base = window.members[window.rank].base;
    Ok((with(|engine| engine.add_window(window, hints)), base))
}

async fn agree(team: &Team, parameters: &Parameters, part: MemberInfo) -> Result<Window> {
    let (rank, parts) = (team.rank(), share::allgather(team, part).await?);
    let all = |flags| parts.iter().all(|part| part.flags & flags == flags);
    let (private, shared) = (parameters.is_private(), parameters.flavor == WinFlavor::Shared);
    let may_map = all(NEAR) || all(MAY_MAP) && parts.iter().all(|part| part.host == parts[0].host);
    require!(!shared || may_map, RmaShared, "comm has processes that cannot share memory");
    let direct = all(NEAR | DIRECT) && (!private || all(SINGLE_COPY));

    let mut segment = Ok(None);
    let mut _open_file = None;
    if direct || shared {
        let sizes = parts.iter().map(|part| if private { 0 } else { part.size });
        let alignment = parts.iter().map(|part| part.alignment).fold(1, usize::max);
        let layout = Layout::new(Control::size(parts.len()), sizes, alignment, !all(SPREAD));
        segment = Segment::shared(team, layout).await?.map(|made| {
            let (segment, file) = made?;
            _open_file = Some(file);
            Some(segment)
        });
    } else if !private {
        segment = Segment::private(Layout::new(0, [part.size].into_iter(), part.alignment, true)).map(Some);
    }

    let reaches = |(other, part): (usize, &MemberInfo)| other == rank || part.allows_single_copy();
    let direct = direct && (!private || parts.iter().enumerate().all(reaches));
    let trouble = segment.as_ref().err().map(ToString::to_string);
    let direct = agree_on_outcome(team, direct, trouble).await?;
    let segment = segment.expect("a member's trouble is everyone's error");

    let member = |(other, part): (usize, &MemberInfo)| {
        let (base, memory) = match &segment {
            Some(segment) if !private && (direct || shared) => (segment.part(other), Memory::Mapped),
            Some(segment) if !private && other == rank => (segment.part(0), Memory::Mapped),
            _ if other == rank => (part.base, Memory::Mapped),
            _ => (part.base, if direct { Memory::Private(part.pid) } else { Memory::Distant }),
        };
        Member { base, size: part.size, unit: part.unit, memory }
    };
    let fences = if all(HAS_FENCES) { *FENCES } else { None };
    // SAFETY: the header was laid out for these slots and starts as zeros, and the window keeps the segment.
    let control = |segment: &Segment| unsafe { Control::new(segment.header(), parts.len(), rank, fences) };
    Ok(Window {
        flavor: parameters.flavor,
        context: Context(parts[0].context),
        rank,
        group: team.group().clone(),
        members: parts.iter().enumerate().map(member).collect(),
        control: segment.as_ref().filter(|_| direct).map(control),
        links: parts.iter().map(|_| Default::default()).collect(),
        next_tag: Default::default(),
        regions: Regions::default(),
        exposure: Default::default(),
        handoff_lock: Default::default(),
        _segment: segment,
    })
}

/// Fails if any member has trouble, and else says whether all can take the direct path.
async fn agree_on_outcome(team: &Team, direct: bool, trouble: Option<String>) -> Result<bool> {
    let outcome = [&[direct.into()], trouble.unwrap_or_default().as_bytes()].concat();
    let outcomes = share::allgather_vec(team, outcome).await?;
    if let Some(rank) = outcomes.iter().position(|outcome| outcome.len() > 1) {
        let trouble = String::from_utf8_lossy(&outcomes[rank][1..]);
        return Err(error!(NoMem, "rank {rank} cannot get the window's memory: {trouble}"));
    }
    Ok(outcomes.iter().all(|outcome| outcome[0] != 0))
}

impl Engine {
    /// Ends all traffic on the windows that have lost a member, which may have held any lock.
    pub(crate) fn fail_windows(&mut self) {
        let windows = self.osc.0.iter().map(|(_, entry)| &entry.window);
        let contexts: Vec<_> =
            windows.filter(|window| self.main.has_lost_a_member(&window.group)).map(|window| window.context).collect();
        contexts.into_iter().for_each(|context| self.main.abandon_here(context, SUBCONTEXTS));
    }

    fn add_window(&mut self, window: Arc<Window>, hints: Info) -> WinHandle {
        let is_mapped = |member: &Member| window.control.is_some() && member.memory == Memory::Mapped;
        let port = |member: &Member| Port {
            base: member.base,
            reach: if is_mapped(member) { member.size } else { 0 },
            unit: member.unit,
            claim: Claim::None,
        };
        let own = window.members[window.rank];
        let presets = [
            (PredefinedKey::WinBase, Preset::Pointer(own.base)),
            (PredefinedKey::WinSize, Preset::Size(own.size)),
            (PredefinedKey::WinDispUnit, Preset::Int(own.unit.try_into().unwrap_or(i32::MAX))),
            (PredefinedKey::WinCreateFlavor, Preset::Flavor(window.flavor)),
            (PredefinedKey::WinModel, Preset::UnifiedModel),
        ];
        let handle = WinHandle(self.osc.0.insert(Entry {
            ports: window.members.iter().map(port).collect(),
            all_mapped: window.members.iter().all(is_mapped),
            window,
            epoch: Epoch::None,
            issued: false,
            stored: false,
            spins: 0,
            hints,
        }));
        self.objects.register(handle, "", Handler::Fatal);
        presets.into_iter().for_each(|(key, preset)| self.set_preset(handle, key, preset));
        if self.main.has_failures() {
            self.fail_windows();
        }
        handle
    }
}

/// Collective. A window that has lost a member is freed whatever its epochs, and without an error.
pub fn free(handle: WinHandle) -> Result<()> {
    let window = with(|engine| engine.window(handle))?;
    if !with(|engine| engine.main.has_lost_a_member(&window.group)) {
        with(|engine| engine.win(handle)?.require_no_epoch())?;
        window.require_no_exposure()?;
    }
    attribute::delete_all(handle)?;
    let has_failed = match close(&window) {
        Err(error) if error.is_from_failure() => true,
        closed => closed.map(|()| false)?,
    };
    with(|engine| {
        engine.objects.unregister(handle);
        engine.osc.0.remove(handle.0);
        has_failed.then(|| engine.main.abandon_here(window.context, SUBCONTEXTS));
    });
    // The server may be finishing a transfer, and the program is about to get its memory back.
    wait::drive(|| (!has_failed || Arc::strong_count(&window) == 1).then_some(()));
    Ok(())
}

fn close(window: &Window) -> Result<()> {
    window.settle_all(0..window.members.len())?;
    window.barrier()?;
    if window.is_served() {
        window.ask(window.rank, Ask::Stop);
        window.settle(window.rank)?;
    }
    Ok(())
}
