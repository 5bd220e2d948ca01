//! Messages that a matched probe has set aside.

use crate::prelude::*;

/// `None` from the null peer, and once received.
pub struct Probed(pub Guarded<Option<(Ref<Communicator>, rmpi::Message)>>);

impl Kind for Probed {
    const NULL: Message = MESSAGE_NULL;
    const NOUN: &str = "message";
    const CLASS: i32 = ERR_REQUEST;

    fn predefined(handle: Message) -> Option<&'static Object<Self>> {
        static FROM_NULL_PEER: Object<Probed> =
            Object::predefined(MESSAGE_NO_PROC, Probed(Guarded::new(None)));
        (handle == MESSAGE_NO_PROC).then_some(&FROM_NULL_PEER)
    }
}
