//! The JSON object of a successful reply: a list, other fields, and then Slurm's `meta`, `errors`
//! and `warnings`.
//!
//! The list is rendered item by item as the caller reads it, so it is never in memory as a whole.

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

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_IN_FLIGHT: usize = 2;
/// How long the caller has to take the next chunk. A thread of the pool waits meanwhile.
const SLOW_READER_TIMEOUT: Duration = Duration::from_secs(60);

pub const JSON_HEADERS: [(HeaderName, &str); 3] = [
    (header::CONTENT_TYPE, "application/json"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Writes one item of the list. It fails if the caller has gone.
pub type WriteItem<'a> = &'a mut dyn FnMut(Value) -> io::Result<()>;

#[derive(Default)]
pub struct ReplyBody {
    list: Option<List>,
    /// Applied to each item of the list before it is written.
    edit_item: Option<fn(&mut Value)>,
    fields: Map<String, Value>,
    warnings: Vec<Value>,
}

struct List {
    key: &'static str,
    write_items: WriteItems,
}

type WriteItems = Box<dyn FnOnce(WriteItem) -> io::Result<()> + Send>;

impl ReplyBody {
    /// A reply with one field.
    pub fn of(key: &str, value: impl Into<Value>) -> Self {
        Self::default().with(key, value)
    }

    /// A reply with a list under `key`. `write_items` runs later, on the thread pool, and calls its
    /// argument once for each item.
    pub fn streamed_list(
        key: &'static str,
        write_items: impl FnOnce(WriteItem) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let write_items = Box::new(write_items);
        Self {
            list: Some(List { key, write_items }),
            ..Self::default()
        }
    }

    pub fn editing_items(mut self, edit_item: Option<fn(&mut Value)>) -> Self {
        self.edit_item = edit_item;
        self
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(key.to_owned(), value.into());
        self
    }

    pub fn with_last_update(self) -> Self {
        self.with("last_update", json::moment(Some(clock::now())))
    }

    pub fn with_warnings(mut self, texts: impl IntoIterator<Item = String>) -> Self {
        for text in texts {
            let warning = json!({"description": text, "source": ""});
            self.warnings.push(warning);
        }
        self
    }

    /// All of the object but a streamed list.
    pub fn into_fields(self, meta: Value) -> Map<String, Value> {
        let mut fields = self.fields;
        fields.insert("meta".to_owned(), meta);
        fields.insert("errors".to_owned(), json!([]));
        fields.insert("warnings".to_owned(), self.warnings.into());
        fields
    }

    fn write(mut self, meta: Value, out: &mut impl Write) -> io::Result<()> {
        out.write_all(b"{")?;
        let mut separator = "";
        if let Some(list) = self.list.take() {
            list.write(self.edit_item, out)?;
            separator = ",";
        }
        for (key, value) in self.into_fields(meta) {
            write!(out, "{separator}\"{key}\":{value}")?;
            separator = ",";
        }
        out.write_all(b"}\n")
    }

    /// A reply that fits in one chunk is sent with its length, and a longer one as a stream.
    pub async fn respond(self, meta: Value) -> Response {
        let (sender, mut chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
        let writer = slalom_daemon::pool::run(move || {
            let mut out = BufWriter::with_capacity(CHUNK_BYTES, ChunkSender(sender));
            self.write(meta, &mut out)?;
            out.flush()
        });
        let first = chunks.recv().await.unwrap_or_default();
        let Some(second) = chunks.recv().await else {
            return (JSON_HEADERS, first).into_response();
        };
        let rest = stream::poll_fn(move |context| chunks.poll_recv(context));
        // If the writer gave up, the stream ends with an error, so the reply does not look whole.
        let end = stream::once(async {
            writer.await.map_err(io::Error::other)??;
            Ok::<_, io::Error>(Bytes::new())
        });
        let body = stream::iter([first, second]).chain(rest).map(Ok).chain(end);
        (JSON_HEADERS, Body::from_stream(body)).into_response()
    }
}

impl List {
    fn write(self, edit_item: Option<fn(&mut Value)>, out: &mut impl Write) -> io::Result<()> {
        write!(out, "\"{}\":[", self.key)?;
        let mut separator = "";
        (self.write_items)(&mut |mut item| {
            if let Some(edit_item) = edit_item {
                edit_item(&mut item);
            }
            out.write_all(separator.as_bytes())?;
            separator = ",";
            Ok(serde_json::to_writer(&mut *out, &item)?)
        })?;
        out.write_all(b"]")
    }
}

/// Carries bytes from the pool's thread to the connection, and blocks while the caller is behind.
struct ChunkSender(mpsc::Sender<Bytes>);

impl Write for ChunkSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = Bytes::copy_from_slice(bytes);
        match Handle::current().block_on(self.0.send_timeout(chunk, SLOW_READER_TIMEOUT)) {
            Ok(()) => Ok(bytes.len()),
            Err(_) => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
