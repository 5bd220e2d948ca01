//! The program's own `tracing` spans, on the timeline of `--trace`.

use std::fmt::{self, Write};
use std::sync::{Arc, OnceLock};

use tracing::dispatcher;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::subscriber::{Interest, NoSubscriber};
use tracing::{Dispatch, Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::{FallbackSubscriber, Recorder, YieldToProgram};
use crate::engine::{Name, Observer};

/// A span's fields are cut off here, however much their `Debug` would print.
const FIELDS_BYTES_MAX: usize = 200;

/// Set with the launcher's link, of which a process has one, if a trace is wanted.
static RECORDER: OnceLock<Arc<Recorder>> = OnceLock::new();

/// A `tracing` layer that puts spans on the timeline of `rmpirun --trace`, and otherwise does
/// nothing.
///
/// A program without a subscriber needs none: the spans of the thread that calls [`run`](crate::run)
/// or [`init`](crate::init) are traced anyway. Add it to a subscriber of your own, which rmpi never
/// replaces, or to trace the spans of other threads too.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry()
///     .with(tracing_subscriber::fmt::layer())
///     .with(rmpi::TraceLayer::new())
///     .init();
/// ```
#[derive(Clone, Debug, Default)]
pub struct TraceLayer(());

impl TraceLayer {
    /// The layer, for a subscriber of `tracing-subscriber` 0.3.
    pub fn new() -> Self {
        Self(())
    }
}

/// What a span was created with, as `name=value` pairs.
#[derive(Default)]
struct Fields(String);

impl Write for Fields {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.floor_char_boundary(FIELDS_BYTES_MAX - self.0.len());
        self.0.push_str(&text[..fitting]);
        if fitting == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

fn name_of(span: &'static Metadata<'static>) -> Name {
    let place = span.file().zip(span.line()).map(|(file, line)| (file, line, 0));
    Name { text: span.name(), place, is_span: true }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TraceLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let is_wanted = RECORDER.get().is_some_and(|recorder| recorder.keeps_events());
        let Some(span) = is_wanted.then(|| context.span(id)).flatten() else { return };
        let mut fields = Fields::default();
        attributes.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let gap = if fields.0.is_empty() { "" } else { " " };
            let _ = write!(fields, "{gap}{field}={value:?}");
        });
        span.extensions_mut().replace(fields);
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(recorder) = RECORDER.get() else { return };
        let Some(span) = context.span(id) else { return };
        let extensions = span.extensions();
        let fields = extensions.get::<Fields>().map_or("", |fields| &fields.0);
        recorder.enter_span(name_of(span.metadata()), fields);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        let Some(recorder) = RECORDER.get() else { return };
        context.metadata(id).into_iter().for_each(|span| recorder.exit_span(name_of(span)));
    }
}

/// Makes a subscriber that wants every span, and passes events on to `RMPI_LOG`'s.
struct EverySpan {
    log: Option<Dispatch>,
}

impl EverySpan {
    fn wants(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span() || self.log.as_ref().is_some_and(|log| log.enabled(metadata))
    }
}

impl<S: Subscriber> Layer<S> for EverySpan {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.wants(metadata)
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.wants(metadata) { Interest::always() } else { Interest::never() }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.log.iter().for_each(|log| log.event(event));
    }
}

/// Lets [`TraceLayer`] record, if a trace is wanted, and installs it on this thread if the program
/// has no subscriber.
pub(crate) fn capture_spans(
    recorder: &Arc<Recorder>,
    log: Option<Dispatch>,
) -> Option<FallbackSubscriber> {
    if !recorder.keeps_events() {
        return None;
    }
    RECORDER.get_or_init(|| recorder.clone());
    dispatcher::get_default(Dispatch::is::<NoSubscriber>).then(|| {
        let subscriber = tracing_subscriber::registry().with(TraceLayer::new());
        FallbackSubscriber::enter(&subscriber.with(EverySpan { log }).with(YieldToProgram).into())
    })
}
