//! Starts the transports that the user allows and the job needs, and publishes their addresses.

use ferrule_rte::{Card, Runtime};

use super::Router;
use super::routes::dialect;
use crate::device::{DeviceNetwork, mx, ofi};
use crate::loopback::Loopback;
use crate::network::Network;
use crate::pessimist::Pessimist;
use crate::selection::Selection;
use crate::sm::SharedMemory;
use crate::tcp::Tcp;
use crate::{Error, Result, Transport};

impl Router {
    /// Collective over the job.
    pub fn start(runtime: Runtime) -> Result<Self> {
        let (selection, me) = (Selection::current(), runtime.me());
        let crowded = runtime.job.local_size as usize > runtime.cores();
        // Every process has a segment, since that is also where it sleeps.
        let sm = SharedMemory::new(&runtime, crowded).map_err(|cause| Error(format!("no shared memory: {cause}")))?;
        let (loopback, uses_sm) = (Loopback::new(me), selection.allows(Transport::SharedMemory));
        let (networks, missing, routes, fault, tally) = Default::default();
        let pessimist = (runtime.job.life > 0).then(|| Pessimist::open(&runtime).map(Box::new));
        let pessimist = pessimist.transpose().map_err(Error)?;
        let mut router =
            Self { runtime, me, loopback, sm, uses_sm, networks, missing, routes, fault, crowded, tally, pessimist };

        let waker = router.sm.waker();
        router.runtime.watch(move || waker.rouse())?;
        router.start_networks(&selection)?;
        router.uses_sm &= !router.networks.iter().any(|network| network.goes_before(Transport::SharedMemory));

        let mut card = Card::default();
        card.add("wire", &dialect());
        if router.uses_sm {
            router.sm.describe(&mut card);
        }
        router.networks.iter().for_each(|network| network.describe(&mut card));
        router.runtime.exchange_cards(card)?;
        if router.networks.iter().any(|network| network.goes_before(Transport::Loopback)) {
            let card = router.runtime.card(me)?.clone();
            router.dial(me, &card).map_err(|cause| Error(format!("cannot reach itself: {cause}")))?;
        }
        router.logging(Pessimist::announce);
        Ok(router)
    }

    fn start_networks(&mut self, selection: &Selection) -> Result<()> {
        let (name, job) = (self.runtime.own_name(), &self.runtime.job);
        let has_other_hosts = job.may_meet_other_hosts();
        let needed = has_other_hosts || !self.uses_sm;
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
                Transport::Ofi if needed && ofi::is_likely() || demanded => ofi::open().and_then(over),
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
