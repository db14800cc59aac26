//! Checkpoints.

use ferrule_engine::ft::checkpoint;
use ferrule_engine::{Result, with};

use crate::arg::*;

pub fn mpix_checkpoint_register(name: Text, state: RecvBuffer) -> Result<()> {
    with(|engine| engine.register_state(name, state))
}

pub fn mpix_checkpoint_unregister(name: Text) -> Result<()> {
    with(|engine| engine.unregister_state(&name))
}

pub fn mpix_checkpoint_get_size(name: Text, size: Out<MaybeLarge>) -> Result<()> {
    size.set(checkpoint::stored_size(&name)?)
}

pub fn mpix_checkpoint_restore(restored: Out<Flag>) -> Result<()> {
    restored.set(checkpoint::restore()?)
}

pub fn mpix_checkpoint_save() -> Result<()> {
    checkpoint::save()
}
