//! Programs that must not compile, each after a twin that does.
//!
//! A reference into a part ends with its lock:
//!
//! ```
//! fn first(window: &rmpi::Window<u32>) -> rmpi::Result<u32> {
//!     let part = window.own_part()?;
//!     let first = &part[0];
//!     let value = *first;
//!     drop(part);
//!     Ok(value)
//! }
//! ```
//!
//! ```compile_fail,E0505
//! fn first(window: &rmpi::Window<u32>) -> rmpi::Result<u32> {
//!     let part = window.own_part()?;
//!     let first = &part[0];
//!     drop(part);
//!     Ok(*first)
//! }
//! ```
//!
//! A fence keeps its epoch, and the window, to itself:
//!
//! ```
//! fn write(window: &mut rmpi::Window<u32>) -> rmpi::Result<()> {
//!     window.fence(|epoch| epoch.put(0, 0, &[1]))
//! }
//! ```
//!
//! ```compile_fail
//! fn write(window: &mut rmpi::Window<u32>) -> rmpi::Result<()> {
//!     window.fence(|epoch| Ok(epoch))?.put(0, 0, &[1])
//! }
//! ```
//!
//! ```compile_fail,E0502
//! fn write(window: &mut rmpi::Window<u32>) -> rmpi::Result<()> {
//!     let part = window.own_part()?;
//!     window.fence(|epoch| epoch.put(0, 0, &part))
//! }
//! ```
//!
//! Nothing writes to a frozen window:
//!
//! ```
//! fn freeze(window: rmpi::Window<u32>) -> rmpi::Result<u32> {
//!     window.lock(0)?.put(0, 0, &[1])?;
//!     Ok(window.freeze()?[0])
//! }
//! ```
//!
//! ```compile_fail,E0505
//! fn freeze(window: rmpi::Window<u32>) -> rmpi::Result<()> {
//!     let epoch = window.lock(0)?;
//!     let _table = window.freeze()?;
//!     epoch.put(0, 0, &[1])
//! }
//! ```
//!
//! ```compile_fail,E0594
//! fn freeze(window: rmpi::Window<u32>) -> rmpi::Result<()> {
//!     Ok(window.freeze()?[0] = 1)
//! }
//! ```
//!
//! Racing writes can leave any bytes, so an element must take them all, and an operator must be
//! one that the target knows:
//!
//! ```
//! fn add(world: &rmpi::Comm) -> rmpi::Result<()> {
//!     world.window::<u8>(1)?.lock(0)?.accumulate(0, 0, &[1], rmpi::op::Sum)
//! }
//! ```
//!
//! ```compile_fail,E0277
//! fn flags(world: &rmpi::Comm) -> rmpi::Result<()> {
//!     world.window::<bool>(1).map(drop)
//! }
//! ```
//!
//! ```compile_fail,E0277
//! fn add(world: &rmpi::Comm) -> rmpi::Result<()> {
//!     world.window::<u8>(1)?.lock(0)?.accumulate(0, 0, &[1], |a: u8, b: u8| a + b)
//! }
//! ```
