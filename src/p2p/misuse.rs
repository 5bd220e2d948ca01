//! Misuses of buffers that must not compile. Each has a twin that does, which shows that it fails
//! for the reason given: only a nightly compiler checks the error codes.
//!
//! A buffer cannot be read while a receive fills it.
//! ```compile_fail,E0502
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut ghost = [0.0; 4];
//! world.scope(|scope| {
//!     scope.irecv(0, 0, &mut ghost)?;
//!     println!("{}", ghost[0]);
//!     Ok(())
//! })?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut ghost = [0.0; 4];
//! world.scope(|scope| {
//!     scope.irecv(0, 0, &mut ghost)?;
//!     Ok(())
//! })?;
//! println!("{}", ghost[0]);
//! # Ok(()) }
//! ```
//!
//! A buffer cannot be written while a send reads it, even if the request is forgotten.
//! ```compile_fail,E0506
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut edge = [0.0; 4];
//! world.scope(|scope| {
//!     std::mem::forget(scope.isend(0, 0, &edge)?);
//!     edge[0] = 1.0;
//!     Ok(())
//! })?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut edge = [0.0; 4];
//! world.scope(|scope| {
//!     std::mem::forget(scope.isend(0, 0, &edge)?);
//!     Ok(())
//! })?;
//! edge[0] = 1.0;
//! # Ok(()) }
//! ```
//!
//! Two receives cannot share memory.
//! ```compile_fail,E0499
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut rows = [[0.0; 4]; 2];
//! let [first, second] = &mut rows;
//! world.scope(|scope| {
//!     scope.irecv(0, 0, first)?;
//!     scope.irecv(0, 1, first)?;
//!     Ok(())
//! })?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut rows = [[0.0; 4]; 2];
//! let [first, second] = &mut rows;
//! world.scope(|scope| {
//!     scope.irecv(0, 0, first)?;
//!     scope.irecv(0, 1, second)?;
//!     Ok(())
//! })?;
//! # Ok(()) }
//! ```
//!
//! A scope cannot borrow what dies before it has waited.
//! ```compile_fail,E0597
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! world.scope(|scope| {
//!     let edge = vec![0.0; 4];
//!     scope.isend(0, 0, &edge)?;
//!     Ok(())
//! })?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let edge = vec![0.0; 4];
//! world.scope(|scope| {
//!     scope.isend(0, 0, &edge)?;
//!     Ok(())
//! })?;
//! # Ok(()) }
//! ```
//!
//! A scope's request cannot leave it.
//! ```compile_fail,E0521
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let (edge, mut kept) = ([0.0; 4], Vec::new());
//! world.scope(|scope| {
//!     kept.push(scope.isend(0, 0, &edge)?);
//!     Ok(())
//! })?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let (edge, mut kept) = ([0.0; 4], Vec::new());
//! world.scope(|scope| {
//!     kept.push(*scope.isend(0, 0, &edge)?.wait()?);
//!     Ok(())
//! })?;
//! # Ok(()) }
//! ```
//!
//! A request outside a scope owns its buffer.
//! ```compile_fail,E0382
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let values = vec![0.0; 4];
//! let request = world.isend(0, 0, values)?;
//! println!("{}", values[0]);
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let values = vec![0.0; 4];
//! let request = world.isend(0, 0, values)?;
//! let values = request.wait()?;
//! println!("{}", values[0]);
//! # Ok(()) }
//! ```
//!
//! It cannot take a borrow, which forgetting the request would end.
//! ```compile_fail,E0277
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut values = vec![0.0; 4];
//! std::mem::forget(world.irecv(0, 0, &mut values[..])?);
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut values = vec![0.0; 4];
//! std::mem::forget(world.irecv(0, 0, values)?);
//! # Ok(()) }
//! ```
//!
//! Nor can it take an array, which moves with the request.
//! ```compile_fail,E0277
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! world.irecv(0, 0, [0.0; 4])?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! world.irecv(0, 0, vec![0.0; 4])?;
//! # Ok(()) }
//! ```
//!
//! Shared memory cannot be received into.
//! ```compile_fail,E0277
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! world.irecv(0, 0, std::sync::Arc::<[f64]>::from([0.0]))?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! world.irecv(0, 0, Box::<[f64]>::from([0.0]))?;
//! # Ok(()) }
//! ```
//!
//! A pointer cannot travel as its bytes.
//! ```compile_fail,E0277
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! world.recv::<&'static u8>(0, 0)?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! world.recv::<u8>(0, 0)?;
//! # Ok(()) }
//! ```
//!
//! One buffer cannot be both sides of an exchange.
//! ```compile_fail,E0502
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut values = [0.0; 4];
//! world.sendrecv(0, 0, &values, 0, 0, &mut values)?;
//! # Ok(()) }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut values = [0.0; 4];
//! world.sendrecv_in_place(0, 0, 0, 0, &mut values)?;
//! # Ok(()) }
//! ```
//!
//! A collective's buffer is the scope's until it ends.
//! ```compile_fail,E0502
//! # use rmpi::{call::Allreduce, op::Sum};
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut sums = [0.0; 4];
//! world.scope(|scope| {
//!     std::mem::forget(scope.start(Allreduce::in_place(&mut sums, Sum))?);
//!     Ok(println!("{}", sums[0]))
//! })?;
//! # Ok(()) }
//! ```
//! So is what its operator borrows, and a call cannot fill a mere copy.
//! ```compile_fail,E0597
//! # use rmpi::call::Allreduce;
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut sums = [0; 4];
//! world.scope(|scope| {
//!     let (modulus, sums) = (7, &mut sums);
//!     let modulus = &modulus;
//!     scope.start(Allreduce::in_place(sums, move |a: u8, b: u8| (a + b) % modulus)).map(drop)
//! })?;
//! # Ok(()) }
//! ```
//! ```compile_fail,E0277
//! # use rmpi::{call::Allreduce, op::Sum};
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut sums = [0.0; 4];
//! world.call(Allreduce::in_place(sums, Sum))?;
//! # Ok(()) }
//! ```
//! ```
//! # use rmpi::call::Allreduce;
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let (mut sums, modulus) = ([0; 4], 7);
//! world.scope(|scope| {
//!     let (modulus, sums) = (&modulus, &mut sums);
//!     scope.start(Allreduce::in_place(sums, move |a: u8, b: u8| (a + b) % modulus)).map(drop)
//! })?;
//! println!("{}", sums[0]);
//! # Ok(()) }
//! ```
//!
//! A plan that borrows starts only in a scope, since it could be forgotten.
//! ```compile_fail,E0597
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut ghost = [0.0; 4];
//! world.plan(rmpi::call::RecvFrom::new(0, 0, &mut ghost))?.start()
//! # }
//! ```
//! ```
//! # fn rank(world: rmpi::Comm) -> rmpi::Result<()> {
//! let mut ghost = [0.0; 4];
//! world.plan(rmpi::call::RecvFrom::new(0, 0, &mut ghost))?.run()
//! # }
//! ```
