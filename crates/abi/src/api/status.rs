//! Reading and writing statuses.

use crate::object::datatype::too_large;
use crate::prelude::*;

fn change(status: StatusOut, change: impl FnOnce(&mut Status)) -> Result<()> {
    status.check().map(|()| status.update(change))
}

pub fn get_count(status: StatusIn, datatype: Datatype, count: CountOut) -> Result<()> {
    count.set_or_undefined(match (status.get()?.bytes(), datatype.get()?.map.bytes) {
        (0, _) => Some(0),
        (bytes, each) => (bytes.checked_rem(each) == Some(0)).then(|| bytes / each),
    })
}

pub fn get_elements(status: StatusIn, datatype: Datatype, count: CountOut) -> Result<()> {
    count.set_or_undefined(datatype.get()?.map.values_in(status.get()?.bytes()))
}

pub fn get_elements_x(status: StatusIn, datatype: Datatype, count: Out<LargeCount>) -> Result<()> {
    get_elements(status, datatype, count.into())
}

pub fn status_set_elements(status: StatusOut, datatype: Datatype, count: Count) -> Result<()> {
    let bytes = datatype.get()?.map.bytes_in(length(count)? as i64).ok_or_else(too_large)?;
    change(status, |status| status.set_bytes(bytes))
}

pub fn status_set_elements_x(
    status: StatusOut,
    datatype: Datatype,
    count: LargeCount,
) -> Result<()> {
    status_set_elements(status, datatype, count)
}

pub fn test_cancelled(status: StatusIn, flag: Out<i32>) -> Result<()> {
    flag.set(status.get()?.is_cancelled().into())
}

pub fn status_set_cancelled(status: StatusOut, flag: i32) -> Result<()> {
    change(status, |status| *status = status.with_cancelled(flag != 0))
}

pub fn status_get_source(status: StatusIn, source: Out<i32>) -> Result<()> {
    source.set(status.get()?.source)
}

pub fn status_set_source(status: StatusOut, source: i32) -> Result<()> {
    change(status, |status| status.source = source)
}

pub fn status_get_tag(status: StatusIn, tag: Out<i32>) -> Result<()> {
    tag.set(status.get()?.tag)
}

pub fn status_set_tag(status: StatusOut, tag: i32) -> Result<()> {
    change(status, |status| status.tag = tag)
}

pub fn status_get_error(status: StatusIn, error: Out<i32>) -> Result<()> {
    error.set(status.get()?.error)
}

pub fn status_set_error(status: StatusOut, error: i32) -> Result<()> {
    change(status, |status| status.error = error)
}
