//! Info objects.

use ferrule_engine::handle::Handle;
use ferrule_engine::{Result, error, require, with};

use crate::arg::*;

/// Some programs give a key exactly `MPI_MAX_INFO_KEY` characters, and others give its buffer only that many bytes.
/// The first kind is taken; `info_get_nthkey` writes only what the key needs.
fn check_key(key: &str, limits: Limits) -> Result<()> {
    let (len, longest) = (c_bytes(key).len(), limits.info_key);
    require!((1..=longest).contains(&len), InfoKey, "key has {len} characters, but must have 1 to {longest}");
    Ok(())
}

fn value_of(info: Info, key: &str, limits: Limits) -> Result<Option<String>> {
    check_key(key, limits)?;
    with(|engine| Ok(engine.info(info)?.get(key).map(str::to_owned)))
}

pub fn info_create(info: Out<Hints>) -> Result<()> {
    info.set(Hints::default())
}

pub fn info_create_env(_arguments: CommandLine, info: Out<Hints>) -> Result<()> {
    info.set(with(|engine| engine.environment_description()))
}

pub fn info_dup(info: Info, newinfo: Out<Hints>) -> Result<()> {
    newinfo.set(with(|engine| engine.info(info).cloned())?)
}

pub fn info_free(info: InOut<Info>) -> Result<()> {
    with(|engine| engine.free_info(info.value))?;
    info.set(Info::NULL)
}

pub fn info_set(limits: Limits, info: Info, key: Text, value: Text) -> Result<()> {
    check_key(&key, limits)?;
    let (len, longest) = (c_bytes(&value).len(), limits.info_value);
    require!(len <= longest, InfoValue, "value has {len} characters, but must have at most {longest}");
    with(|engine| engine.info(info).map(|info| info.insert(key, value)))
}

pub fn info_delete(limits: Limits, info: Info, key: Text) -> Result<()> {
    check_key(&key, limits)?;
    let removed = with(|engine| engine.info(info).map(|info| info.remove(&key)))?;
    require!(removed, InfoNokey, "key is \"{key}\", which is not set");
    Ok(())
}

pub fn info_get(
    limits: Limits,
    info: Info,
    key: Text,
    valuelen: Natural,
    value: OutText,
    flag: Out<Flag>,
) -> Result<()> {
    let found = value_of(info, &key, limits)?;
    flag.set(found.map(|found| value.set(&found, valuelen + 1)).transpose()?.is_some())
}

pub fn info_get_valuelen(limits: Limits, info: Info, key: Text, valuelen: Out<Natural>, flag: Out<Flag>) -> Result<()> {
    let found = value_of(info, &key, limits)?;
    flag.set(found.map(|found| valuelen.set(c_bytes(&found).len())).transpose()?.is_some())
}

pub fn info_get_string(
    limits: Limits,
    info: Info,
    key: Text,
    buflen: InOut<Natural>,
    value: OutText,
    flag: Out<Flag>,
) -> Result<()> {
    let Some(found) = value_of(info, &key, limits)? else { return flag.set(false) };
    value.set(&found, buflen.value)?;
    buflen.set(c_bytes(&found).len() + 1).and(flag.set(true))
}

pub fn info_get_nkeys(info: Info, nkeys: Out<Natural>) -> Result<()> {
    nkeys.set(with(|engine| engine.info(info).map(|info| info.key_count()))?)
}

pub fn info_get_nthkey(limits: Limits, info: Info, n: Natural, key: OutText) -> Result<()> {
    let found = with(|engine| {
        let info = engine.info(info)?;
        info.nth_key(n)
            .map(str::to_owned)
            .ok_or_else(|| error!(Arg, "n is {n}, but info has {} keys", info.key_count()))
    })?;
    key.set(&found, limits.info_key + 1).map(drop)
}
