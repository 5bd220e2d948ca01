//! Names that the ABI lacks and programs use all the same: those that MPI 3.0 removed, and others
//! that the other MPIs have.

use super::{datatype, datatype_query, errors, point_to_point};
use crate::prelude::*;

pub fn address(location: SendBuffer, address: Out<Aint>) -> Result<()> {
    datatype_query::get_address(location, address)
}

pub fn type_hvector(
    count: i32,
    blocklength: i32,
    stride: Aint,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let (count, blocklength) = (count.into(), blocklength.into());
    datatype::type_create_hvector(Form::Plain, count, blocklength, stride, oldtype, newtype)
}

pub fn type_hindexed(
    count: i32,
    array_of_blocklengths: Array<i32>,
    array_of_displacements: Array<Aint>,
    oldtype: Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let (lengths, places) = (array_of_blocklengths.into(), array_of_displacements);
    datatype::type_create_hindexed(Form::Plain, count.into(), lengths, places, oldtype, newtype)
}

pub fn type_struct(
    count: i32,
    array_of_blocklengths: Array<i32>,
    array_of_displacements: Array<Aint>,
    array_of_types: Array<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let (lengths, places) = (array_of_blocklengths.into(), array_of_displacements);
    datatype::type_create_struct(
        Form::Plain,
        count.into(),
        lengths,
        places,
        array_of_types,
        newtype,
    )
}

pub fn type_extent(datatype: Datatype, extent: Out<Aint>) -> Result<()> {
    extent.set(datatype.get()?.map.extent())
}

pub fn type_lb(datatype: Datatype, displacement: Out<Aint>) -> Result<()> {
    displacement.set(datatype.get()?.map.bounds.start)
}

pub fn type_ub(datatype: Datatype, displacement: Out<Aint>) -> Result<()> {
    displacement.set(datatype.get()?.map.bounds.end)
}

pub fn errhandler_create(
    function: CommErrhandlerFunction,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    errors::comm_create_errhandler(function, errhandler)
}

pub fn errhandler_set(comm: Comm, errhandler: Errhandler) -> Result<()> {
    errors::comm_set_errhandler(comm, errhandler)
}

pub fn errhandler_get(comm: Comm, errhandler: Out<Errhandler>) -> Result<()> {
    errors::comm_get_errhandler(comm, errhandler)
}

pub fn status_c2f(c_status: StatusIn, f_status: Out<i32>) -> Result<()> {
    let integers: [i32; F_STATUS_SIZE as usize] = bytemuck::cast(c_status.get()?);
    f_status.as_array().fill(integers)
}

pub fn status_f2c(f_status: Array<i32>, c_status: StatusOut) -> Result<()> {
    c_status.set(bytemuck::cast_slice(f_status.slice(F_STATUS_SIZE as usize)?)[0])
}

pub fn psend_init_c(
    buf: SendBuffer,
    partitions: i32,
    count: LargeCount,
    datatype: Datatype,
    dest: i32,
    tag: i32,
    comm: Comm,
    info: Info,
    request: Out<Request>,
) -> Result<()> {
    point_to_point::psend_init(buf, partitions, count, datatype, dest, tag, comm, info, request)
}

pub fn precv_init_c(
    buf: Buffer,
    partitions: i32,
    count: LargeCount,
    datatype: Datatype,
    source: i32,
    tag: i32,
    comm: Comm,
    info: Info,
    request: Out<Request>,
) -> Result<()> {
    point_to_point::precv_init(buf, partitions, count, datatype, source, tag, comm, info, request)
}
