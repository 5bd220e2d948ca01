//! Accesses to windows.

use rmpi::abi_support::window::{Target, Until};
use rmpi::abi_support::{Memory, Ticket};

use crate::prelude::*;

/// A buffer, with its count and datatype.
type OriginBuffer = (Buffer, Count, Datatype);

/// The four arguments that describe the target's buffer.
#[derive(Clone, Copy)]
struct TargetBuffer {
    rank: i32,
    displacement: Aint,
    count: Count,
    datatype: Datatype,
}

impl TargetBuffer {
    fn new(rank: i32, displacement: Aint, count: Count, datatype: Datatype) -> Self {
        Self { rank, displacement, count, datatype }
    }
}

/// `None` for the null peer.
#[inline]
pub(super) fn target_of(rank: i32) -> Result<Option<usize>> {
    match usize::try_from(rank) {
        Ok(rank) => Ok(Some(rank)),
        Err(_) if rank == PROC_NULL => Ok(None),
        Err(_) => fail!(ERR_RANK, "the rank {rank} is negative"),
    }
}

/// All that `target` describes, and its datatype. `None` for the null peer.
#[inline(always)]
fn locate(
    TargetBuffer { rank, displacement, count, datatype }: TargetBuffer,
) -> Result<Option<(Target, &'static Object<Type>)>> {
    let Some(rank) = target_of(rank)? else { return Ok(None) };
    if displacement < 0 {
        return fail!(ERR_DISP, "the target's displacement {displacement} is negative");
    }
    let datatype = datatype.get()?;
    let (bytes, layout) = match datatype.dense_bytes() {
        // A count below 2^31 cannot overflow with such a type.
        Some(bytes) if (0..1 << 31).contains(&count) => (bytes * count as usize, None),
        _ => (datatype.bytes_of(count)? as usize, Some(datatype.layout(count)?)),
    };
    Ok(Some((Target { rank, displacement, bytes, layout }, datatype)))
}

/// Its datatype tends to be the target's, which is `known` already.
#[inline]
fn memory_of((buffer, count, datatype): OriginBuffer, known: &Object<Type>) -> Result<Memory> {
    buffer.memory_at(0, count, if datatype == known.handle() { known } else { datatype.get()? })
}

/// As in a message, the side that receives may have room for more.
#[inline]
fn check_room(bytes: usize, room: usize, receiver: &str) -> Result<()> {
    if bytes > room {
        return fail!(ERR_TRUNCATE, "the access moves {bytes} bytes, but {receiver} holds {room}");
    }
    Ok(())
}

#[track_caller]
#[inline(always)]
fn start_put(
    origin: OriginBuffer,
    target: TargetBuffer,
    win: Win,
    until: Until,
) -> Result<Option<Ticket>> {
    let window = win.get()?;
    let Some((mut to, datatype)) = locate(target)? else { return Ok(None) };
    let data = memory_of(origin, datatype)?;
    check_room(data.bytes(), to.bytes, "the target")?;
    to.bytes = data.bytes();
    Ok(window.core.put(&to, &data, until)?)
}

#[track_caller]
#[inline(always)]
fn start_get(
    origin: OriginBuffer,
    target: TargetBuffer,
    win: Win,
    until: Until,
) -> Result<Option<Ticket>> {
    let window = win.get()?;
    let Some((from, datatype)) = locate(target)? else { return Ok(None) };
    let into = memory_of(origin, datatype)?;
    check_room(from.bytes, into.bytes(), "the origin")?;
    Ok(window.core.get(&from, &into, until)?)
}

#[track_caller]
#[inline(always)]
fn start_update(
    origin: OriginBuffer,
    result: Option<OriginBuffer>,
    target: TargetBuffer,
    (op, win): (Op, Win),
    until: Until,
) -> Result<Option<Ticket>> {
    let window = win.get()?;
    let Some((mut to, datatype)) = locate(target)? else { return Ok(None) };
    let change = op.change(datatype)?;
    let operands = if op == NO_OP { Memory::EMPTY } else { memory_of(origin, datatype)? };
    if op != NO_OP && operands.bytes() != to.bytes {
        check_room(operands.bytes(), to.bytes, "the target")?;
        if result.is_some() || !change.takes(operands.bytes()) {
            let (have, need) = (operands.bytes(), to.bytes);
            return fail!(ERR_TYPE, "the origin has {have} bytes, but the target {need}");
        }
        to.bytes = operands.bytes();
    }
    let old = match result {
        Some(result) => Some(memory_of(result, datatype)?),
        None if op == NO_OP => return fail!(ERR_OP, "MPI_NO_OP is only for calls that fetch"),
        None => None,
    };
    check_room(to.bytes, old.as_ref().map_or(usize::MAX, Memory::bytes), "the result")?;
    Ok(window.core.update(&to, (change, &operands), old.as_ref(), until)?)
}

#[track_caller]
#[inline(always)]
pub fn put(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Datatype,
    win: Win,
) -> Result<()> {
    let target = TargetBuffer::new(target_rank, target_disp, target_count, target_datatype);
    start_put((origin_addr, origin_count, origin_datatype), target, win, Until::Flush).map(drop)
}

#[track_caller]
pub fn rput(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Datatype,
    win: Win,
    request: Out<Request>,
) -> Result<()> {
    request.check()?;
    let target = TargetBuffer::new(target_rank, target_disp, target_count, target_datatype);
    let ticket =
        start_put((origin_addr, origin_count, origin_datatype), target, win, Until::Collected)?;
    request.set(Window::request(win.get()?, ticket))
}

#[track_caller]
#[inline(always)]
pub fn get(
    origin_addr: Buffer,
    origin_count: Count,
    origin_datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Datatype,
    win: Win,
) -> Result<()> {
    let target = TargetBuffer::new(target_rank, target_disp, target_count, target_datatype);
    start_get((origin_addr, origin_count, origin_datatype), target, win, Until::Flush).map(drop)
}

#[track_caller]
pub fn rget(
    origin_addr: Buffer,
    origin_count: Count,
    origin_datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Datatype,
    win: Win,
    request: Out<Request>,
) -> Result<()> {
    request.check()?;
    let target = TargetBuffer::new(target_rank, target_disp, target_count, target_datatype);
    let ticket =
        start_get((origin_addr, origin_count, origin_datatype), target, win, Until::Collected)?;
    request.set(Window::request(win.get()?, ticket))
}

#[track_caller]
#[inline(always)]
pub fn accumulate(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Datatype,
    op: Op,
    win: Win,
) -> Result<()> {
    let origin = (origin_addr, origin_count, origin_datatype);
    let target = TargetBuffer::new(target_rank, target_disp, target_count, target_datatype);
    start_update(origin, None, target, (op, win), Until::Flush).map(drop)
}

#[track_caller]
pub fn raccumulate(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Datatype,
    op: Op,
    win: Win,
    request: Out<Request>,
) -> Result<()> {
    request.check()?;
    let origin = (origin_addr, origin_count, origin_datatype);
    let target = TargetBuffer::new(target_rank, target_disp, target_count, target_datatype);
    let ticket = start_update(origin, None, target, (op, win), Until::Collected)?;
    request.set(Window::request(win.get()?, ticket))
}

#[track_caller]
#[inline(always)]
pub fn get_accumulate(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Datatype,
    result_addr: Buffer,
    result_count: Count,
    result_datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Datatype,
    op: Op,
    win: Win,
) -> Result<()> {
    let origin = (origin_addr, origin_count, origin_datatype);
    let result = (result_addr, result_count, result_datatype);
    let target = TargetBuffer::new(target_rank, target_disp, target_count, target_datatype);
    start_update(origin, Some(result), target, (op, win), Until::Flush).map(drop)
}

#[track_caller]
pub fn rget_accumulate(
    origin_addr: SendBuffer,
    origin_count: Count,
    origin_datatype: Datatype,
    result_addr: Buffer,
    result_count: Count,
    result_datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    target_count: Count,
    target_datatype: Datatype,
    op: Op,
    win: Win,
    request: Out<Request>,
) -> Result<()> {
    request.check()?;
    let origin = (origin_addr, origin_count, origin_datatype);
    let result = (result_addr, result_count, result_datatype);
    let target = TargetBuffer::new(target_rank, target_disp, target_count, target_datatype);
    let ticket = start_update(origin, Some(result), target, (op, win), Until::Collected)?;
    request.set(Window::request(win.get()?, ticket))
}

#[track_caller]
#[inline(always)]
pub fn fetch_and_op(
    origin_addr: SendBuffer,
    result_addr: Buffer,
    datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    op: Op,
    win: Win,
) -> Result<()> {
    let (origin, result) = ((origin_addr, 1, datatype), (result_addr, 1, datatype));
    let target = TargetBuffer::new(target_rank, target_disp, 1, datatype);
    start_update(origin, Some(result), target, (op, win), Until::Flush).map(drop)
}

#[track_caller]
pub fn compare_and_swap(
    origin_addr: SendBuffer,
    compare_addr: SendBuffer,
    result_addr: Buffer,
    datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    win: Win,
) -> Result<()> {
    let window = win.get()?;
    let Some((to, known)) = locate(TargetBuffer::new(target_rank, target_disp, 1, datatype))?
    else {
        return Ok(());
    };
    if !known.recipe.is_predefined() || to.layout.is_some() {
        return fail!(ERR_TYPE, "only a predefined datatype without holes can be swapped");
    }
    let one = |buffer: Buffer| buffer.memory_at(0, 1, known);
    let buffers = [&one(origin_addr)?, &one(compare_addr)?, &one(result_addr)?];
    Ok(window.core.compare_and_swap(&to, buffers)?)
}
