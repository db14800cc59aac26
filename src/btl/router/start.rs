//! Starts the transports that the user allows and the job needs, and publishes their addresses.

use ferrule_protocol::transports::Selection;
use ferrule_rte::{Card, Peer, Runtime};
use ferrule_sys::{exports, host};

use super::Router;
use super::routes::{FORKED, ISOLATED, SEGMENT, dialect};
use crate::device::{DeviceNetwork, mx, ofi};
use crate::loopback::Loopback;
use crate::network::Network;
use crate::pessimist::Pessimist;
use crate::sm::SharedMemory;
use crate::tcp::Tcp;
use crate::{Error, Result, Transport};

impl Router {
    /// Collective over the job.
    pub fn start(runtime: Runtime) -> Result<Self> {
        let (selection, me) = (Selection::current(), runtime.me());
        // Every process has a segment, since that is also where it sleeps.
        let sm = SharedMemory::new(&runtime).map_err(|cause| Error(format!("no shared memory: {cause}")))?;
        let (loopback, uses_sm) = (Loopback::new(me), selection.allows(Transport::SharedMemory));
        let (networks, missing, routes, fault, tally, crowded, is_detached) = Default::default();
        let pessimist = (runtime.job.life > 0).then(|| Pessimist::open(&runtime).map(Box::new));
        let pessimist = pessimist.transpose().map_err(Error)?;
        let mut router = Self {
            runtime,
            me,
            loopback,
            sm,
            uses_sm,
            networks,
            missing,
            routes,
            fault,
            crowded,
            has_sleepers: false,
            is_detached,
            tally,
            pessimist,
        };

        let waker = router.sm.waker();
        router.runtime.watch(move || waker.rouse())?;
        let job = &router.runtime.job;
        // Our launcher gives a rank in a network namespace a socket from outside it.
        let mut is_isolated = job.is_isolated && !job.own_launcher;
        // A lone process needs the thread only once it opens a port.
        if let Err(cause) = if job.size > 1 { exports::start() } else { exports::socket().map(drop) } {
            log::debug!("no socket passes files: {cause}");
            is_isolated |= job.size > 1;
        }
        router.start_networks(&selection, is_isolated)?;
        router.uses_sm &= !router.networks.iter().any(|network| network.goes_before(Transport::SharedMemory));

        let card = router.card(is_isolated);
        router.runtime.exchange_cards(card)?;
        router.crowded = router.runtime.job.local_size as usize > router.runtime.cores();
        if !router.crowded {
            router.sm.expect_own_core();
        }
        router.agree_on_host()?;
        if router.networks.iter().any(|network| network.goes_before(Transport::Loopback)) {
            let card = router.runtime.card(me)?.clone();
            router.dial(me, &card).map_err(|cause| Error(format!("cannot reach itself: {cause}")))?;
        }
        router.logging(Pessimist::announce);
        Ok(router)
    }

    fn card(&self, is_isolated: bool) -> Card {
        let mut card = Card::default();
        card.add("wire", &dialect());
        self.runtime.describe_host(&mut card);
        card.add(SEGMENT, &self.sm.locator().encode());
        for (flag, holds) in [(Transport::SharedMemory.name(), self.uses_sm), (ISOLATED, is_isolated)] {
            holds.then(|| card.add(flag, ""));
        }
        self.networks.iter().for_each(|network| network.describe(&mut card));
        card
    }

    /// Gives ranks in containers one identity for their host, which is its first rank's. Our launcher tells them from the start.
    fn agree_on_host(&mut self) -> Result<()> {
        let job = &self.runtime.job;
        let Some(first) = job.first_on_host.filter(|first| *first != job.rank && !job.own_launcher) else {
            return Ok(());
        };
        // A rank of another library has no card, and is reported if it is ever needed.
        let Some(theirs) = self.runtime.card(Peer(first)).ok().and_then(Card::host) else { return Ok(()) };
        if self.can_map(Peer(first))? {
            host::adopt_identity(theirs);
        } else if theirs == host::identity() {
            host::adopt_identity(host::random());
        }
        Ok(())
    }

    /// For a forked child: gives up the parent's launcher, rings, sockets and log without touching them. The child can
    /// still send to itself. Says whether that is all that it needs, because the parent knew no other process.
    pub fn detach(&mut self) -> Result<bool> {
        use std::mem::{forget, replace, take};
        let was_alone = self.runtime.processes.count() == 1 && self.pessimist.is_none();
        self.runtime.detach();
        forget((take(&mut self.networks), take(&mut self.routes), self.pessimist.take()));
        let own = SharedMemory::new(&self.runtime).map_err(|cause| Error(format!("no shared memory: {cause}")))?;
        forget(replace(&mut self.sm, own));
        let card = self.card(false);
        self.runtime.processes.set_card(self.me, card);
        if !was_alone {
            self.is_detached = true;
            self.fault = Some(FORKED.into());
        }
        Ok(was_alone)
    }

    fn start_networks(&mut self, selection: &Selection, is_isolated: bool) -> Result<()> {
        let (name, job) = (self.runtime.own_name(), &self.runtime.job);
        let has_other_hosts = job.may_meet_other_hosts() || job.is_isolated;
        let needed = job.may_meet_other_hosts() || !self.uses_sm || is_isolated;
        for transport in Transport::ALL.into_iter().filter(|transport| selection.allows(*transport)) {
            let demanded = selection.demands(transport);
            let over = |devices| {
                DeviceNetwork::start(transport, name, devices, self.sm.waker()).map(|network| Box::new(network) as _)
            };
            let started: std::result::Result<Box<dyn Network>, String> = match transport {
                Transport::Mx | Transport::Ofi if self.pessimist.is_some() => {
                    Err("--on-failure restart works only over sm and tcp".into())
                }
                Transport::Mx if needed || demanded => mx::open().and_then(over),
                Transport::Ofi if needed && ofi::is_likely() || demanded => {
                    ofi::open(demanded && !selection.allows(Transport::Tcp)).and_then(over)
                }
                Transport::Tcp if needed => match Tcp::start(name, has_other_hosts, self.sm.waker()) {
                    Ok(tcp) => Ok(Box::new(tcp)),
                    Err(error) => Err(error.to_string()),
                },
                _ => continue,
            };
            match started.map_err(|cause| format!("the transport {} cannot start: {cause}", transport.name())) {
                Ok(network) => self.networks.push(network),
                Err(reason) if demanded => return Err(Error(reason)),
                Err(reason) => self.missing.push(reason),
            }
        }
        Ok(())
    }
}
