//! What `--report` and `--trace` need before a job starts.

use super::Options;
use crate::profile::{RECORD_VARIABLE, TraceFile};

/// Trades the length of a timeline against the launcher's memory, where each takes some 50 bytes.
const TRACE_EVENTS: usize = 2_000_000;

/// Checks the trace's path, and has the ranks record.
pub(super) fn prepare(options: &mut Options) -> Result<(), String> {
    let events = match (&options.trace, options.trace_events) {
        (None, Some(_)) => return Err("--trace-events needs --trace".into()),
        (None, None) if options.report => 0,
        (None, None) => return Ok(()),
        (Some(path), events) => {
            let failed = |error| format!("cannot write the trace {}: {error}", path.display());
            TraceFile::probe(path).map_err(failed)?;
            events.unwrap_or(TRACE_EVENTS)
        }
    };
    options.env.push((RECORD_VARIABLE.into(), events.to_string().into()));
    Ok(())
}
