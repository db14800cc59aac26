//! Making and freeing windows. Members exchange their parameters, from which each works out the same layout and path.
//! If a step follows that could fail, they then exchange outcomes, so that all of them get the window or none does.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ferrule_pml::Context;
use ferrule_sys::fence::AcrossProcesses;
use ferrule_sys::{exports, host, tunable};
use once_cell::sync::Lazy;

use super::arena::{Block, OwnArena};
use super::control::Control;
use super::epoch::{Claim, Epoch};
use super::memory::Memory;
use super::neighbours::{self, Others};
use super::queue::{self, Until};
use super::regions::Regions;
use super::segment::{Layout, Segment};
use super::wire::Ask;
use super::{Entry, Member, Port, Storage, Window, hints};
use crate::coll::{self, Team, share};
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
    /// The id of the segment that the member has kept, or for private memory the offset of the block that it offers. It
    /// is 0 for none.
    offer: u64,
    host: u64,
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
/// The member has met all the others before.
const KNOWS_ALL: u32 = 64;

/// What a member has at hand for a window on the direct path.
#[derive(Default)]
struct Stock {
    spare: Option<Segment>,
    arena: Option<&'static OwnArena>,
    others: Option<Others>,
    block: Option<Block>,
}

/// A window's memory, and the other members if it reaches them through queues. `None` stands for the message path on
/// private memory.
type Provision = Option<(Storage, Others)>;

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

    fn stock(&self, team: &Team, may_be_direct: bool) -> Stock {
        if !may_be_direct || team.size() == 1 {
            return Stock::default();
        } else if !self.is_private() {
            return Stock { spare: with(|engine| engine.osc.spare.take()), ..Stock::default() };
        }
        let local_size = with(|engine| engine.pml().router.runtime.job.local_size as usize);
        let arena = ferrule_btl::SINGLE_COPY.is_on().then(|| queue::own_arena(local_size)).and_then(|arena| {
            arena.inspect_err(|error| log::debug!("windows get no arena, and use messages: {error}")).ok()
        });
        let block = arena.filter(|_| team.rank() == 0).and_then(|arena| arena.take_block(Control::size(team.size())));
        Stock { spare: None, arena, others: neighbours::known(team), block }
    }

    fn member_info(&self, team: &Team, [near, direct]: [bool; 2], stock: &Stock) -> MemberInfo {
        let flags = [
            (NEAR, near),
            (MAY_MAP, ferrule_rte::Policy::current() == ferrule_rte::Policy::Abort),
            (DIRECT, direct),
            (SINGLE_COPY, team.size() == 1 || stock.arena.is_some()),
            (KNOWS_ALL, stock.others.is_some()),
            (HAS_FENCES, !self.is_private() && FENCES.is_some()),
            (SPREAD, self.flavor != WinFlavor::Shared || self.hints.is_true(hints::NONCONTIGUOUS)),
        ];
        let alignment = self.hints.get("mpi_minimum_memory_alignment").and_then(|text| text.trim().parse().ok());
        MemberInfo {
            context: with(Engine::allocate_context).0,
            base: self.base,
            size: self.size as usize,
            unit: self.unit as usize,
            alignment: alignment.filter(|bytes: &usize| bytes.is_power_of_two() && !self.is_private()).unwrap_or(1),
            offer: stock
                .spare
                .as_ref()
                .map_or(stock.block.as_ref().map_or(0, |block| block.offset as u64), |spare| spare.id),
            host: if self.flavor == WinFlavor::Shared { host::identity() } else { 0 },
            pid: exports::lasting_thread_id(),
            flags: flags.iter().map(|&(flag, holds)| if holds { flag } else { 0 }).sum(),
        }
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
    // A rank could die while it holds a lock in shared memory.
    let direct = !FORCE_MESSAGES.is_on() && !crate::failure::is_survivable();
    let stock = parameters.stock(&team, near && direct);
    let part = parameters.member_info(&team, [near, direct], &stock);
    let window = Arc::new(wait::block_on(agree(&team, &parameters, part, stock))?);
    if window.control.is_none() {
        window.start_server();
        if team.size() > 1 {
            with(|engine| engine.main.leave_work());
        }
    }
    let base = window.members[window.rank].base;
    Ok((with(|engine| engine.add_window(window, hints)), base))
}

fn all_have(parts: &[MemberInfo], flags: u32) -> bool {
    parts.iter().all(|part| part.flags & flags == flags)
}

async fn agree(team: &Team, parameters: &Parameters, part: MemberInfo, stock: Stock) -> Result<Window> {
    let (rank, parts) = (team.rank(), share::allgather(team, part).await?);
    let all = |flags| all_have(&parts, flags);
    let (private, shared) = (parameters.is_private(), parameters.flavor == WinFlavor::Shared);
    let may_map = all(NEAR) || all(MAY_MAP) && parts.iter().all(|part| part.host == parts[0].host);
    require!(!shared || may_map, RmaShared, "comm has processes that cannot share memory");

    let (direct, own_arena) = (all(NEAR | DIRECT), stock.arena);
    let provision = match private {
        true if direct && all(SINGLE_COPY) => provide_control(team, &parts, stock).await?,
        true => None,
        false => {
            Some((Storage::Segment(provide_parts(team, &parts, direct || shared, stock.spare).await?), Vec::new()))
        }
    };
    let direct = direct && provision.is_some();
    let (storage, others) = provision.unwrap_or((Storage::Heap(Vec::new()), Vec::new()));

    let member = |(other, part): (usize, &MemberInfo)| {
        let (base, memory) = match (&storage, others.get(other)) {
            (Storage::Segment(segment), _) if !private && (direct || shared) => (segment.part(other), Memory::Mapped),
            (Storage::Segment(segment), _) if !private && other == rank => (segment.part(0), Memory::Mapped),
            _ if other == rank => (part.base, Memory::Mapped),
            (_, Some(Some(neighbour))) => (part.base, Memory::Private(part.pid, Arc::clone(neighbour))),
            _ => (part.base, Memory::Distant),
        };
        Member { base, size: part.size, unit: part.unit, memory }
    };
    let guard = |other: usize| match others.get(other)? {
        Some(neighbour) => Some(&neighbour.arena.front().guard),
        None => own_arena.map(|own| &own.arena.front().guard),
    };
    let fences = if all(HAS_FENCES) { *FENCES } else { None };
    // SAFETY: the storage was laid out for these members and starts as zeros. The window keeps it, and the arenas.
    let control = || unsafe { Control::new(storage.control(), rank, (0..parts.len()).map(guard), fences) };
    Ok(Window {
        flavor: parameters.flavor,
        context: Context(parts[0].context),
        rank,
        group: team.group().clone(),
        members: parts.iter().enumerate().map(member).collect(),
        control: direct.then(control),
        has_queues: !others.is_empty(),
        is_oversubscribed: with(|engine| engine.pml().router.is_oversubscribed()),
        links: (0..if direct { 0 } else { parts.len() }).map(|_| Default::default()).collect(),
        next_tag: Default::default(),
        regions: Regions::default(),
        requests: Default::default(),
        exposure: Default::default(),
        storage,
    })
}

/// For a window on private memory whose members would all take the direct path.
async fn provide_control(team: &Team, parts: &[MemberInfo], stock: Stock) -> Result<Provision> {
    let Some(own) = stock.arena else {
        // The window has one member, and a forked child may go on with a copy of it.
        let bytes = (0..Control::size(1) + Control::ALIGNMENT).map(|_| 0.into());
        return Ok(Some((Storage::Heap(bytes.collect()), Vec::new())));
    };
    let (knows_all, offset) = (all_have(parts, KNOWS_ALL), parts[0].offer as usize);
    let others = if knows_all { stock.others } else { neighbours::meet(team, own).await? };
    if offset == 0 {
        let layout = Layout::new(Control::size(parts.len()), parts.iter().map(|_| 0), 1, false);
        let (segment, reach_all) = share_segment(team, layout, others.is_some()).await?;
        return Ok(others.filter(|_| reach_all).map(|others| (Storage::Segment(segment), others)));
    }
    let reach_all = knows_all || agree_on_outcome(team, others.is_some(), None).await?;
    Ok(others.filter(|_| reach_all).map(|others| {
        // SAFETY: rank 0 keeps the block until the window is freed, which takes all members.
        let block = others[0].as_ref().map(|first| unsafe { Block::join(Arc::clone(&first.arena), offset) });
        (Storage::Block(block.or(stock.block).expect("rank 0 has offered it")), others)
    }))
}

/// The memory of a window that the library allocates: that of all members if `is_shared`, and else this one's.
async fn provide_parts(team: &Team, parts: &[MemberInfo], is_shared: bool, spare: Option<Segment>) -> Result<Segment> {
    if !is_shared {
        let own = parts[team.rank()];
        let segment = Segment::private(Layout::new(0, [own.size].into_iter(), own.alignment, true));
        agree_on_outcome(team, true, segment.as_ref().err()).await?;
        return Ok(segment.expect("a member's trouble is everyone's error"));
    }
    let (sizes, alignment) =
        (parts.iter().map(|part| part.size), parts.iter().map(|part| part.alignment).fold(1, usize::max));
    let layout = Layout::new(Control::size(parts.len()), sizes, alignment, !all_have(parts, SPREAD));
    match spare.filter(|spare| parts.iter().all(|part| part.offer == spare.id) && spare.suits(&layout)) {
        Some(spare) => {
            let segment = spare.reuse(layout, team.rank());
            coll::barrier(team).await.map(|()| segment)
        }
        None => Ok(share_segment(team, layout, true).await?.0),
    }
}

/// Also says whether all members vote yes.
async fn share_segment(team: &Team, layout: Layout, vote: bool) -> Result<(Segment, bool)> {
    let made = Segment::shared(team, layout).await?;
    let is_agreed = agree_on_outcome(team, vote, made.as_ref().err()).await?;
    Ok((made.ok().flatten().expect("a member's trouble is everyone's error").0, is_agreed))
}

/// Fails if any member has trouble, and else says whether all vote yes.
async fn agree_on_outcome(team: &Team, vote: bool, trouble: Option<&std::io::Error>) -> Result<bool> {
    let outcome = [&[vote.into()], trouble.map(ToString::to_string).unwrap_or_default().as_bytes()].concat();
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
        let windows = self.osc.windows.iter().map(|(_, entry)| &entry.window);
        let contexts: Vec<_> =
            windows.filter(|window| self.main.has_lost_a_member(&window.group)).map(|window| window.context).collect();
        contexts.into_iter().for_each(|context| self.main.abandon_here(context, SUBCONTEXTS));
    }

    fn add_window(&mut self, window: Arc<Window>, hints: Info) -> WinHandle {
        let is_mapped = |member: &Member| window.control.is_some() && member.memory.is_mapped();
        let port = |member: &Member| Port {
            base: member.base,
            reach: if is_mapped(member) { member.size } else { 0 },
            unit: member.unit,
            claim: Claim::None,
            starts: 0,
            region: Default::default(),
        };
        let (own, all_mapped) = (&window.members[window.rank], window.members.iter().all(is_mapped));
        let presets = [
            (PredefinedKey::WinBase, Preset::Pointer(own.base)),
            (PredefinedKey::WinSize, Preset::Size(own.size)),
            (PredefinedKey::WinDispUnit, Preset::Int(own.unit.try_into().unwrap_or(i32::MAX))),
            (PredefinedKey::WinCreateFlavor, Preset::Flavor(window.flavor)),
            (PredefinedKey::WinModel, Preset::UnifiedModel),
        ];
        let handle = WinHandle(self.osc.windows.insert(Entry {
            ports: window.members.iter().map(port).collect(),
            all_mapped,
            poll_mask: window.poll_mask(all_mapped),
            window,
            epoch: Epoch::None,
            targets: Default::default(),
            is_exposed: false,
            completions: 0,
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
        with(|engine| engine.win(handle).and_then(|entry| entry.require_no_epoch().and(entry.require_no_exposure())))?;
    }
    attribute::delete_all(handle)?;
    let has_failed = match close(&window) {
        Err(error) if error.is_from_failure() => true,
        closed => closed.map(|()| false)?,
    };
    with(|engine| {
        engine.objects.unregister(handle);
        engine.osc.windows.remove(handle.0);
        has_failed.then(|| engine.main.abandon_here(window.context, SUBCONTEXTS));
    });
    // The server may be finishing a transfer, and the program is about to get its memory back.
    wait::drive(|| (!has_failed || Arc::strong_count(&window) == 1).then_some(()));
    if let Some(Window { storage: Storage::Segment(segment), control: Some(_), has_queues: false, .. }) =
        Arc::into_inner(window)
        && segment.is_worth_keeping()
    {
        drop(with(|engine| engine.osc.spare.replace(segment)));
    }
    Ok(())
}

fn close(window: &Window) -> Result<()> {
    let all = 0..window.members.len();
    if window.control.is_some() {
        return window.complete_commands(all, Until::Done).and(window.barrier());
    }
    window.settle_all(all)?;
    window.barrier()?;
    window.ask(window.rank, Ask::Stop);
    window.settle(window.rank)
}
