//! Events and their source. No hint applies to them, so each info object that goes out is empty.

use ferrule_engine::Result;
use ferrule_engine::tool::{catalogue, event};
use ferrule_sys::clock;

use super::{describe, handle_of};
use crate::Abi;
use crate::arg::tool::*;
use crate::arg::*;

pub fn t_source_get_num(num_sources: Out<Natural>) -> Result<()> {
    num_sources.set(catalogue()?.sources.count())
}

pub fn t_source_get_info(
    source_index: Int,
    name: ToolText,
    desc: ToolText,
    ordering: MaybeOut<SourceOrder>,
    ticks_per_second: MaybeOut<Large>,
    max_ticks: MaybeOut<Large>,
    info: MaybeOut<Hints>,
) -> Result<()> {
    describe(catalogue()?.sources.get(source_index)?, name, desc)?;
    ordering.set(SourceOrder::Ordered)?;
    ticks_per_second.set(1_000_000_000)?;
    max_ticks.set(i64::MAX)?;
    info.set(Hints::default())
}

pub fn t_source_get_timestamp(source_index: Int, timestamp: Out<Large>) -> Result<()> {
    catalogue()?.sources.get(source_index)?;
    timestamp.set(clock::since_origin(clock::nanoseconds()).max(0))
}

pub fn t_event_get_num(num_events: Out<Natural>) -> Result<()> {
    num_events.set(catalogue()?.events.count())
}

pub fn t_event_get_index(name: Text, event_index: Out<Natural>) -> Result<()> {
    event_index.set(catalogue()?.events.find(&name, |_| true)?)
}

pub fn t_event_get_info(
    event_index: Int,
    name: ToolText,
    verbosity: MaybeOut<Verbosity>,
    array_of_datatypes: OutArray<Type>,
    array_of_displacements: OutArray<Size>,
    num_elements: ToolLength,
    enumtype: MaybeOut<Enumeration>,
    info: MaybeOut<Hints>,
    desc: ToolText,
    bind: MaybeOut<Binding>,
) -> Result<()> {
    let catalogue = catalogue()?;
    describe(catalogue.events.get(event_index)?, name, desc)?;
    let elements = EventData::ELEMENTS.into_iter().take(num_elements.exchange(EventData::ELEMENTS.len()));
    if array_of_datatypes.address() != 0 {
        array_of_datatypes.write(elements.clone().map(|(datatype, _)| handle_of(datatype)))?;
    }
    if array_of_displacements.address() != 0 {
        array_of_displacements.write(elements.map(|(_, displacement)| displacement))?;
    }
    verbosity.set(Verbosity::UserBasic)?;
    enumtype.set(catalogue.event_elements())?;
    info.set(Hints::default())?;
    bind.set(Binding::Comm)
}

pub fn t_event_handle_alloc(
    event_index: Int,
    obj_handle: BoundComm,
    _info: Hints,
    event_registration: Out<EventRegistration>,
) -> Result<()> {
    event_registration.set(event::allocate(event_index, obj_handle.0)?)
}

pub fn t_event_handle_set_info(event_registration: EventRegistration, _info: Hints) -> Result<()> {
    event::check(event_registration)
}

pub fn t_event_handle_get_info(event_registration: EventRegistration, info_used: Out<Hints>) -> Result<()> {
    event::check(event_registration)?;
    info_used.set(Hints::default())
}

pub fn t_event_register_callback(
    event_registration: EventRegistration,
    cb_safety: CallbackSafety,
    _info: Hints,
    event_cb_function: EventCallback,
) -> Result<()> {
    event::set_callback(event_registration, cb_safety, event_cb_function.0)
}

pub fn t_event_callback_set_info(
    event_registration: EventRegistration,
    _cb_safety: CallbackSafety,
    info: Hints,
) -> Result<()> {
    t_event_handle_set_info(event_registration, info)
}

pub fn t_event_callback_get_info(
    event_registration: EventRegistration,
    _cb_safety: CallbackSafety,
    info_used: Out<Hints>,
) -> Result<()> {
    t_event_handle_get_info(event_registration, info_used)
}

pub fn t_event_set_dropped_handler(
    event_registration: EventRegistration,
    dropped_cb_function: EventDroppedCallback,
) -> Result<()> {
    event::set_dropped_handler(event_registration, dropped_cb_function.0)
}

pub fn t_event_handle_free(event_registration: EventRegistration, free_cb_function: EventFreeCallback) -> Result<()> {
    event::free(event_registration, free_cb_function.0)
}

pub fn t_event_read<A: Abi>(event_instance: EventInstance, element_index: Int, buffer: ToolBuffer) -> Result<()> {
    EventData::new::<A>(event::instance(event_instance)?)?.element(element_index).map(|bytes| buffer.store(bytes))
}

pub fn t_event_copy<A: Abi>(event_instance: EventInstance, buffer: ToolBuffer) -> Result<()> {
    EventData::new::<A>(event::instance(event_instance)?).map(|data| buffer.store(data.whole()))
}

pub fn t_event_get_timestamp(event_instance: EventInstance, event_timestamp: Out<Large>) -> Result<()> {
    event_timestamp.set(clock::since_origin(event::instance(event_instance)?.nanoseconds))
}

pub fn t_event_get_source(event_instance: EventInstance, source_index: Out<Int>) -> Result<()> {
    event::instance(event_instance)?;
    source_index.set(EVENT_SOURCE)
}
