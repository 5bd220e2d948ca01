//! What handles stand for.
//!
//! A new type of handle is a struct that implements [`Kind`], and an alias below with the name that
//! C has for it. [`Attributes`], [`HandlerSlot`] and [`Name`] are parts for it to hold.

mod attached;
mod attributes;
mod collective;
mod communicator;
pub mod datatype;
pub mod file;
mod group;
mod handler;
mod info;
mod message;
mod name;
mod op;
pub mod request;
mod session;
mod status;
mod topology;
mod transfer;
mod window;

pub use self::attached::AttachedBuffer;
pub use self::attributes::{Attribute, Attributes, Keyval};
pub use self::collective::Plan;
pub use self::communicator::Communicator;
pub use self::datatype::Type;
pub use self::file::{FileAccess, OpenFile};
pub use self::group::Members;
pub use self::handler::{Handler, HandlerSlot};
pub use self::info::Hints;
pub use self::message::Probed;
pub use self::name::Name;
pub use self::op::Reduction;
pub use self::request::Operation;
pub use self::session::SessionState;
pub use self::topology::{Adjacency, Edges, Topology};
pub use self::transfer::{Receiving, Sending, source_of, tag_of};
pub use self::window::Window;
use crate::prelude::Handle;

pub type Comm = Handle<Communicator>;
pub type Datatype = Handle<Type>;
pub type Errhandler = Handle<Handler>;
pub type File = Handle<OpenFile>;
pub type Group = Handle<Members>;
pub type Info = Handle<Hints>;
pub type Message = Handle<Probed>;
pub type Op = Handle<Reduction>;
pub type Request = Handle<Operation>;
pub type Session = Handle<SessionState>;
pub type Win = Handle<Window>;
