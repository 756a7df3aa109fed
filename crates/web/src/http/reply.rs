//! A reply's envelope. Its list is written item by item as the caller takes it, and is never held whole.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Map, Value, json};
use slalom_os::clock;
use slalom_render::json;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::slurmrestd::versions::Respelling;

const PIECE_BYTES: usize = 64 << 10;
/// For a caller to take the next piece, which ties up a thread.
const READER_PATIENCE: Duration = Duration::from_secs(60);

pub const HEADERS: [(HeaderName, &str); 3] = [
    (header::CONTENT_TYPE, "application/json"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub type Sink<'a> = &'a mut dyn FnMut(Value) -> io::Result<()>;
type Items = Box<dyn FnOnce(Sink) -> io::Result<()> + Send>;

#[derive(Default)]
pub struct Answer {
    list: Option<(&'static str, Items)>,
    fields: Map<String, Value>,
    warnings: Vec<Value>,
}

impl Answer {
    /// `items` gives each to the sink.
    pub fn listing(
        key: &'static str,
        items: impl FnOnce(Sink) -> io::Result<()> + Send + 'static,
    ) -> Self {
        Self {
            list: Some((key, Box::new(items))),
            ..Self::default()
        }
    }

    pub fn respelled(mut self, respelling: Option<Respelling>) -> Self {
        let Some((respell, (key, items))) =
            respelling.and_then(|respell| Some((respell, self.list.take()?)))
        else {
            return self;
        };
        let respelled = move |sink: Sink| {
            items(&mut |mut item| {
                respell(&mut item);
                sink(item)
            })
        };
        Self {
            list: Some((key, Box::new(respelled))),
            ..self
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(key.to_owned(), value.into());
        self
    }

    pub fn dated(self) -> Self {
        self.with("last_update", json::moment(Some(clock::now())))
    }

    pub fn warn(mut self, texts: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(
            texts
                .into_iter()
                .map(|text| json!({"description": text, "source": ""})),
        );
        self
    }

    /// All but the list.
    pub fn fields(mut self, meta: Value) -> Map<String, Value> {
        let closing = [
            ("meta", meta),
            ("errors", json!([])),
            ("warnings", self.warnings.into()),
        ];
        self.fields
            .extend(closing.map(|(key, value)| (key.to_owned(), value)));
        self.fields
    }

    fn write(mut self, meta: Value, out: &mut impl Write) -> io::Result<()> {
        let mut before = "{";
        if let Some((key, items)) = self.list.take() {
            write!(out, "{{\"{key}\":[")?;
            let mut between = "";
            items(&mut |item| {
                out.write_all(std::mem::replace(&mut between, ",").as_bytes())?;
                Ok(serde_json::to_writer(&mut *out, &item)?)
            })?;
            before = "],";
        }
        for (key, value) in self.fields(meta) {
            write!(
                out,
                "{}\"{key}\":{value}",
                std::mem::replace(&mut before, ",")
            )?;
        }
        out.write_all(b"}\n")
    }

    /// One that fits in a piece is sent with its length.
    pub async fn respond(self, meta: Value) -> Response {
        let (sender, mut pieces) = mpsc::channel(2);
        let writing = slalom_daemon::pool::run(move || {
            let mut out = BufWriter::with_capacity(PIECE_BYTES, Pieces(sender));
            self.write(meta, &mut out).and_then(|()| out.flush())
        });
        let first = pieces.recv().await.unwrap_or_default();
        let Some(second) = pieces.recv().await else {
            return (HEADERS, first).into_response();
        };
        let later = stream::iter([first, second])
            .chain(stream::poll_fn(move |context| pieces.poll_recv(context)));
        // A reply that was given up must not look whole.
        let end = stream::once(async {
            writing
                .await
                .map_err(io::Error::other)?
                .map(|()| Bytes::new())
        });
        (HEADERS, Body::from_stream(later.map(Ok).chain(end))).into_response()
    }
}

/// That of `--json`, with the route's version in place of a command line.
pub fn meta(cluster: &str, version: &str) -> Value {
    let plugin = json!({"type": "openapi/slalom", "name": "Slalom", "data_parser": format!("data_parser/{version}")});
    json!({"plugin": plugin, "command": [], "slurm": json::release(cluster)})
}

struct Pieces(mpsc::Sender<Bytes>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(
            self.0
                .send_timeout(Bytes::copy_from_slice(bytes), READER_PATIENCE),
        );
        sent.map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
