//! A rank's one helper thread. It holds the control link, makes connections, wakes futures and moves
//! transfers while the program computes.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::runtime::{Builder, Handle, Runtime as Reactor};
use tokio::sync::oneshot;

use super::log::Log;
use crate::engine::Runtime;
use crate::observe::diagnosis::HELPER_THREAD_NAME;
use crate::sys::thread::spawn_deaf;

/// Takes tasks already, and runs them once it is started.
pub(super) struct IdleHelper(Option<Reactor>);

pub(super) struct HelperThread {
    pub(super) tasks: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl IdleHelper {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(Some(Builder::new_current_thread().enable_io().enable_time().build()?)))
    }

    pub(super) fn tasks(&self) -> &Handle {
        self.0.as_ref().expect("it is idle").handle()
    }

    pub(super) fn start(mut self, runtime: Arc<Runtime>, log: Log) -> io::Result<HelperThread> {
        let (tasks, (stop, stopped)) = (self.tasks().clone(), oneshot::channel());
        let thread = spawn_deaf(HELPER_THREAD_NAME, move || {
            let _log = log.enter();
            self.0.take().expect("it is idle").block_on(async {
                tokio::select! {
                    _ = stopped => {}
                    () = runtime.help() => {}
                }
            });
        })?;
        Ok(HelperThread { tasks, running: Some((stop, thread)) })
    }
}

impl Drop for IdleHelper {
    /// A plain drop would panic inside a program's own async code.
    fn drop(&mut self) {
        if let Some(reactor) = self.0.take() {
            reactor.shutdown_background();
        }
    }
}

impl Drop for HelperThread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}
