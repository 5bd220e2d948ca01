//! Another rank as a target. The client sends each command as a message, and the server carries them
//! out in order and answers each.

mod call;
mod client;
mod server;
mod wire;

pub use self::call::{Call, ObjectMut, Parameter, Parameters};
pub(crate) use self::client::Client;
pub use self::server::Server;
