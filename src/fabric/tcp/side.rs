//! Side connections between ranks of one job, which the engine never sees.
//!
//! They carry the deadlock watch where no `rmpirun` does. They use the fabric's own listener and
//! handshake, so a rank needs no second port. The caller uses [`Identity::aside`], which makes it
//! a pair of its own with the rank that it calls.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::connector::Connector;
use super::mailbox::Mailbox;
use super::{Identity, Tcp, dial};

/// Makes side connections. They are nonblocking.
pub(crate) struct SideDialer(Arc<Connector>);

impl Tcp {
    /// Returns this rank's dialer, and the side connections that others make to it. Call it once,
    /// before the helper starts.
    pub(crate) fn open_side(&self) -> (SideDialer, UnboundedReceiver<TcpStream>) {
        let (callers, accepted) = unbounded_channel();
        self.connector.side_callers.get_or_init(|| callers);
        (SideDialer(self.connector.clone()), accepted)
    }
}

impl SideDialer {
    /// Runs on the helper thread. The fabric needs an address book.
    pub(crate) async fn dial(self, rank: u32) -> io::Result<TcpStream> {
        let main = &self.0;
        let connector = Arc::new(Connector {
            me: main.me.aside(),
            keys: main.keys.clone(),
            mailbox: Arc::new(Mailbox::new()?),
            patience: main.patience,
            silence: main.silence,
            pairs: Default::default(),
            book: main.book.clone(),
            side_callers: Default::default(),
        });
        dial::reach(connector.clone(), Identity { rank, ..main.me }, Vec::new()).await;
        let (_, outcome) = connector.mailbox.take().pop().expect("a dial posts its outcome");
        outcome.map(TcpStream::from)
    }
}
