//! Starts the transports that the user allows and the job needs, and publishes their addresses.

use std::sync::Arc;

use ferrule_protocol::transports::Selection;
use ferrule_rte::{BusinessCard, Peer, Runtime};
use ferrule_sys::{exports, host};

use super::Transports;
use super::finder::{Finder, ISOLATED, SEGMENT, wire_version};
use crate::device::{DeviceNetwork, mx, ofi};
use crate::loopback::Loopback;
use crate::network::Network;
use crate::networks::Networks;
use crate::sm::SharedMemory;
use crate::tcp::Tcp;
use crate::{Error, FORKED, Result, Transport, entry};

/// The networks that have started, in order of preference, and why each other one that was allowed has not.
type Started = (Vec<Box<dyn Network>>, Vec<String>);

impl Transports {
    /// Makes those of the first channel. Collective over the job.
    pub(crate) fn start(mut runtime: Runtime) -> Result<Self> {
        let (selection, me) = (Selection::current(), runtime.me());
        // Every process has a segment, since that is also where it sleeps.
        let mut sm = new_segment(&runtime)?;
        let waker = sm.waker();
        runtime.watch(move || waker.force_wake())?;
        // Our launcher gives a rank in a network namespace a socket from outside it.
        let mut is_isolated = runtime.job.is_isolated && !runtime.job.own_launcher;
        // A lone process needs the thread only once it opens a port.
        if let Err(cause) = if runtime.job.size > 1 { exports::start() } else { exports::socket().map(drop) } {
            log::debug!("no socket passes files: {cause}");
            is_isolated |= runtime.job.size > 1;
        }
        let (list, missing) = start_networks(&runtime, &sm, &selection, is_isolated)?;
        let is_replaced = |nearer| list.iter().any(|network| network.goes_before(nearer));
        let uses_sm = selection.allows(Transport::SharedMemory) && !is_replaced(Transport::SharedMemory);
        let uses_loopback = !is_replaced(Transport::Loopback);

        let mut card = own_business_card(&runtime, &sm, uses_sm, is_isolated);
        list.iter().for_each(|network| network.describe(&mut card));
        runtime.exchange_business_cards(card)?;
        let is_oversubscribed = runtime.job.local_size as usize > runtime.cores();
        if !is_oversubscribed {
            sm.expect_own_core();
        }
        let finder = new_finder(runtime, &sm, uses_sm, (list, missing));
        agree_on_host(&finder)?;
        let mut transports = Self::new(finder, sm, 0, is_oversubscribed);
        if !uses_loopback {
            let dialled = transports.finder.dial(me, &transports.runtime.business_card(me)?);
            let id = dialled.map_err(|cause| Error(format!("cannot reach itself: {cause}")))?;
            *entry(&mut transports.routes, me.index()) = Some(id);
        }
        Ok(transports)
    }

    fn new(finder: Arc<Finder>, sm: SharedMemory, channel: u8, is_oversubscribed: bool) -> Self {
        let (runtime, networks) = (finder.runtime.clone(), finder.networks.clone());
        let (me, (routes, attempts, fault)) = (runtime.me(), Default::default());
        Self {
            runtime,
            me,
            channel,
            loopback: Loopback::new(me),
            sm,
            networks,
            routes,
            finder,
            attempts,
            fault,
            is_oversubscribed,
            has_sleepers: false,
            is_detached: false,
        }
    }

    pub(crate) fn open_channel(&self, channel: u8) -> Self {
        let sm = self.sm.open_channel(channel);
        let mut opened = Self::new(Arc::clone(&self.finder), sm, channel, self.is_oversubscribed);
        if let Some((_, id)) = self.route(self.me) {
            *entry(&mut opened.routes, self.me.index()) = Some(id);
        }
        (opened.is_detached, opened.fault) = (self.is_detached, self.fault.clone());
        opened
    }

    /// For a forked child: gives up the parent's launcher, rings and sockets without touching them. The child can still
    /// send to itself, and fails at its next wait unless it `may_go_on`.
    pub(crate) fn detach(&mut self, may_go_on: bool) -> Result<()> {
        let runtime = self.runtime.for_forked_child()?;
        let (sm, uses_sm) = (new_segment(&runtime)?, self.finder.uses_sm);
        runtime.processes.set_business_card(self.me, own_business_card(&runtime, &sm, uses_sm, false));
        let mut own = Self::new(new_finder(runtime, &sm, uses_sm, Started::default()), sm, 0, self.is_oversubscribed);
        if !may_go_on {
            (own.is_detached, own.fault) = (true, Some(FORKED.into()));
        }
        self.replace_in_child(own);
        Ok(())
    }

    /// Keeps only the frames that the process has sent to itself.
    pub(crate) fn replace_in_child(&mut self, mut own: Self) {
        std::mem::swap(&mut own.loopback, &mut self.loopback);
        std::mem::forget(std::mem::replace(self, own));
    }
}

fn new_segment(runtime: &Runtime) -> Result<SharedMemory> {
    SharedMemory::new(runtime).map_err(|cause| Error(format!("no shared memory: {cause}")))
}

fn new_finder(runtime: Runtime, sm: &SharedMemory, uses_sm: bool, (list, missing): Started) -> Arc<Finder> {
    let networks = (!list.is_empty()).then(|| Arc::new(Networks::new(list, sm.waker())));
    let (sender, waker) = (sm.sender(), sm.waker());
    Arc::new(Finder { runtime, uses_sm, sender, networks, missing, waker, workers: Arc::default() })
}

/// It lacks the networks' addresses.
fn own_business_card(runtime: &Runtime, sm: &SharedMemory, uses_sm: bool, is_isolated: bool) -> BusinessCard {
    let mut card = BusinessCard::default();
    card.add("wire", &wire_version());
    runtime.describe_host(&mut card);
    card.add(SEGMENT, &sm.sender().locator.encode());
    for (flag, holds) in [(Transport::SharedMemory.name(), uses_sm), (ISOLATED, is_isolated)] {
        holds.then(|| card.add(flag, ""));
    }
    card
}

/// Gives ranks in containers one identity for their host, which is its first rank's. Our launcher tells them from the start.
fn agree_on_host(finder: &Finder) -> Result<()> {
    let job = &finder.runtime.job;
    let Some(first) = job.first_on_host.filter(|first| *first != job.rank && !job.own_launcher) else {
        return Ok(());
    };
    // A rank of another library has no business card, and is reported if it is ever needed.
    let Some(theirs) = finder.runtime.business_card(Peer(first)).ok().and_then(|card| card.host()) else {
        return Ok(());
    };
    if finder.can_map(Peer(first))? {
        host::adopt_identity(theirs);
    } else if theirs == host::identity() {
        host::adopt_identity(host::random());
    }
    Ok(())
}

fn start_networks(runtime: &Runtime, sm: &SharedMemory, selection: &Selection, is_isolated: bool) -> Result<Started> {
    let (name, job, (mut list, mut missing)) = (runtime.own_name(), &runtime.job, Started::default());
    let has_other_hosts = job.may_meet_other_hosts() || job.is_isolated;
    let needed = job.may_meet_other_hosts() || !selection.allows(Transport::SharedMemory) || is_isolated;
    for transport in Transport::ALL.into_iter().filter(|transport| selection.allows(*transport)) {
        let demanded = selection.demands(transport);
        let over =
            |devices| DeviceNetwork::start(transport, name, devices, sm.waker()).map(|network| Box::new(network) as _);
        let started: std::result::Result<Box<dyn Network>, String> = match transport {
            Transport::Mx | Transport::Ofi if job.incarnation > 0 => {
                Err("--on-failure restart works only over sm and tcp".into())
            }
            Transport::Mx if needed || demanded => mx::open().and_then(over),
            Transport::Ofi if needed && ofi::is_likely() || demanded => {
                ofi::open(demanded && !selection.allows(Transport::Tcp)).and_then(over)
            }
            Transport::Tcp if needed => match Tcp::start(name, has_other_hosts, sm.waker()) {
                Ok(tcp) => Ok(Box::new(tcp)),
                Err(error) => Err(error.to_string()),
            },
            _ => continue,
        };
        match started.map_err(|cause| format!("the transport {} cannot start: {cause}", transport.name())) {
            Ok(network) => list.push(network),
            Err(reason) if demanded => return Err(Error(reason)),
            Err(reason) => missing.push(reason),
        }
    }
    Ok((list, missing))
}
