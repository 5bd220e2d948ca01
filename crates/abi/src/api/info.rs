//! Info objects.

use crate::prelude::*;

fn checked_key(key: Text) -> Result<&'static [u8]> {
    match key.bytes()? {
        key if (1..MAX_INFO_KEY as usize).contains(&key.len()) => Ok(key),
        key => fail!(ERR_INFO_KEY, "a key has 1 to {} bytes, not {}", MAX_INFO_KEY - 1, key.len()),
    }
}

/// The value of `key`, with `flag` set to whether there is one.
fn look_up(info: Info, key: Text, flag: Out<i32>) -> Result<Option<Vec<u8>>> {
    let value = info.get()?.get(checked_key(key)?);
    flag.set(value.is_some().into()).map(|()| value)
}

pub fn info_create(info: Out<Info>) -> Result<()> {
    info.set(Handle::new(Hints::new()))
}

pub fn info_create_env(argc: i32, argv: Texts, info: Out<Info>) -> Result<()> {
    let given = || {
        argv.slice(length(argc)?)?
            .iter()
            .map(|text| Ok(text.bytes()?.to_vec()))
            .collect::<Result<_>>()
    };
    info.set(Handle::new(Hints::of_environment(
        (argc > 0 && !argv.is_null()).then(given).transpose()?,
    )))
}

pub fn info_dup(info: Info, newinfo: Out<Info>) -> Result<()> {
    newinfo.set(Handle::new(info.get()?.duplicate()))
}

pub fn info_free(info: InOut<Info>) -> Result<()> {
    info.freeable()?;
    info.take().map(drop)
}

pub fn info_set(info: Info, key: Text, value: Text) -> Result<()> {
    let (hints, key, value) = (info.get()?, checked_key(key)?, value.bytes()?);
    if value.len() > MAX_INFO_VAL as usize {
        return fail!(
            ERR_INFO_VALUE,
            "a value has at most {MAX_INFO_VAL} bytes, not {}",
            value.len()
        );
    }
    hints.set(key, value);
    Ok(())
}

pub fn info_delete(info: Info, key: Text) -> Result<()> {
    if info.get()?.delete(checked_key(key)?) {
        return Ok(());
    }
    fail!(ERR_INFO_NOKEY, "the info object has no key `{}`", key.to_lossy()?)
}

pub fn info_get_string(
    info: Info,
    key: Text,
    buflen: InOut<i32>,
    value: TextOut,
    flag: Out<i32>,
) -> Result<()> {
    look_up(info, key, flag)?.map_or(Ok(()), |found| value.set_sized(&found, buflen))
}

pub fn info_get(
    info: Info,
    key: Text,
    valuelen: i32,
    value: TextOut,
    flag: Out<i32>,
) -> Result<()> {
    look_up(info, key, flag)?
        .map_or(Ok(()), |found| value.set(found, valuelen.saturating_add(1)).map(drop))
}

pub fn info_get_valuelen(info: Info, key: Text, valuelen: Out<i32>, flag: Out<i32>) -> Result<()> {
    look_up(info, key, flag)?.map_or(Ok(()), |found| valuelen.set(found.len() as i32))
}

pub fn info_get_nkeys(info: Info, nkeys: Out<i32>) -> Result<()> {
    nkeys.set(info.get()?.keys().len() as i32)
}

pub fn info_get_nthkey(info: Info, n: i32, key: TextOut) -> Result<()> {
    let keys = info.get()?.keys();
    match usize::try_from(n).ok().and_then(|n| keys.get(n)) {
        Some(found) => key.set(found, MAX_INFO_KEY).map(drop),
        None => fail!(ERR_ARG, "key {n} is out of range: the info object has {}", keys.len()),
    }
}
