//! Groups.

use crate::prelude::*;
use crate::process;

pub struct Members {
    /// `None` for the empty group, which exists before any rank does.
    group: Option<rmpi::Group>,
    /// The session that it derives from.
    pub session: Option<Ref<SessionState>>,
}

impl Kind for Members {
    const NULL: Group = GROUP_NULL;
    const NOUN: &str = "group";
    const CLASS: i32 = ERR_GROUP;

    fn predefined(handle: Group) -> Option<&'static Object<Self>> {
        static EMPTY: Object<Members> =
            Object::predefined(GROUP_EMPTY, Members { group: None, session: None });
        (handle == GROUP_EMPTY).then_some(&EMPTY)
    }
}

impl Members {
    pub fn handle_of(group: rmpi::Group, session: Option<Ref<SessionState>>) -> Group {
        if group.size() == 0 {
            GROUP_EMPTY
        } else {
            Handle::new(Self { group: Some(group), session })
        }
    }

    pub fn core(&self) -> Result<rmpi::Group> {
        self.group.clone().map_or_else(|| Ok(process::get()?.world.group().include([])?), Ok)
    }
}
