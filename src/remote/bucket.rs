//! Blocking access to a remote's objects. No other file makes a request or runs async code.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use object_store::{
    BackoffConfig, ClientConfigKey, GetResultPayload, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig,
    UpdateVersion,
};
use tokio::runtime::{Handle, Runtime};
use url::Url;

use super::layout::{Kind, Name, Segment, altered};
use super::work::lock_folder;
use super::{Address, Remote};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;

/// An upload may take the timeout once more for each so many bytes.
const BYTES_PER_TIMEOUT: usize = 2 << 20;
/// How often a conditional write is tried while others' writes get in its way.
const ATTEMPTS: u32 = 5;

/// A remote, for the length of one transfer.
pub(super) struct Bucket<'r> {
    pub(super) remote: &'r Remote,
    store: Box<dyn ObjectStore>,
    prefix: ObjectPath,
    handle: Handle,
    /// Taken only when the bucket is dropped.
    runtime: Option<Runtime>,
    sent: AtomicU64,
    received: AtomicU64,
}

impl<'r> Bucket<'r> {
    pub(super) fn open(remote: &'r Remote) -> Result<Self> {
        let (store, prefix): (Box<dyn ObjectStore>, _) = match &remote.address {
            Address::S3 { bucket, prefix } => (Box::new(s3(remote, bucket)?), prefix.clone()),
            Address::Folder(folder) => {
                let prefix = ObjectPath::from_absolute_path(folder)
                    .map_err(|error| Error::invalid("the folder's name cannot be used").with_source(error))?;
                (Box::new(LocalFileSystem::new().with_fsync(true)), prefix)
            }
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(|error| Error::io("cannot start the transfer's threads", error))?;
        let handle = runtime.handle().clone();
        Ok(Self { remote, store, prefix, handle, runtime: Some(runtime), sent: 0.into(), received: 0.into() })
    }

    /// A folder has no conditional overwrite, so pushes to one take turns for as long as the result is kept.
    pub(super) fn take_turn(&self) -> Result<Option<File>> {
        let Address::Folder(folder) = &self.remote.address else { return Ok(None) };
        let turn = lock_folder(folder, self.remote.timeout)?;
        let turn = turn.ok_or_else(|| Error::busy("another push is writing to the folder"))?;
        remove_unfinished(&folder.join(Kind::Content.folder()))
            .map_err(|error| Error::io("cannot remove what an interrupted push left", error))?;
        Ok(Some(turn))
    }

    /// The bytes of the objects written so far.
    pub(super) fn sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// The bytes of the objects read so far.
    pub(super) fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    fn folder(&self, kind: Kind) -> ObjectPath {
        self.prefix.clone().join(kind.folder())
    }

    fn path(&self, name: Name) -> ObjectPath {
        self.folder(name.kind).join(name.file())
    }

    /// Waits for a request that sends `bytes`.
    fn wait<T>(&self, bytes: usize, request: impl Future<Output = T>) -> Result<T> {
        let patience = self.remote.timeout.saturating_mul(1 + (bytes / BYTES_PER_TIMEOUT) as u32);
        let answer = self.handle.block_on(async { tokio::time::timeout(patience, request).await });
        answer.map_err(|_| Error::new(ErrorKind::Io, format!("there was no answer in {patience:?}")).with_help(AGAIN))
    }

    /// The objects of a kind whose segment starts at `from` or later, by that index. It takes a request a thousand.
    pub(super) fn list(&self, kind: Kind, from: u64) -> Result<Vec<Name>> {
        let folder = self.folder(kind);
        let mut stream = match from.checked_sub(1) {
            Some(before) => self.store.list_with_offset(Some(&folder), &self.path(kind.at(before))),
            None => self.store.list(Some(&folder)),
        };
        let mut names = Vec::new();
        while let Some(object) = self.wait(0, stream.next())? {
            let path = object.map_err(|error| failed(format!("cannot list {}/", kind.folder()), error))?.location;
            let name = path.filename().and_then(|file| kind.parse(file));
            names.extend(name.filter(|name| name.first >= from && self.path(*name) == path));
        }
        names.sort_by_key(|name| name.first);
        Ok(names)
    }

    /// Hands an object's bytes to `sink` piece by piece, and gives its version. `None` if there is no such object.
    pub(super) fn stream(
        &self,
        name: Name,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<UpdateVersion>> {
        let unreadable = |error| failed(format!("cannot read {name}"), error);
        let object = match self.wait(0, self.store.get(&self.path(name)))? {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            other => other.map_err(unreadable)?,
        };
        let version = UpdateVersion { e_tag: object.meta.e_tag.clone(), version: object.meta.version.clone() };
        let too_large = || altered(format_args!("{name} is larger than a push would make it"));
        let mut room = name.kind.most_bytes();
        if object.meta.size > room as u64 {
            return Err(too_large());
        }
        let mut take = |piece: &[u8]| {
            room = room.checked_sub(piece.len()).ok_or_else(too_large)?;
            self.received.fetch_add(piece.len() as u64, Ordering::Relaxed);
            sink(piece).map(|()| piece.len())
        };
        match object.payload {
            // As a stream, a file would change threads twice for every 8 KiB.
            GetResultPayload::File(file, _) => {
                let mut file = BufReader::with_capacity(256 << 10, file);
                while let piece @ [_, ..] =
                    file.fill_buf().map_err(|error| Error::io(format!("cannot read {name}"), error))?
                {
                    let taken = take(piece)?;
                    file.consume(taken);
                }
            }
            GetResultPayload::Stream(mut pieces) => {
                while let Some(piece) = self.wait(0, pieces.next())?.transpose().map_err(unreadable)? {
                    take(&piece)?;
                }
            }
        }
        Ok(Some(version))
    }

    pub(super) fn get(&self, name: Name) -> Result<Option<(Vec<u8>, UpdateVersion)>> {
        let mut bytes = Vec::new();
        let version = self.stream(name, |piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(version.map(|version| (bytes, version)))
    }

    /// An object that a listing or a segment names.
    pub(super) fn require(&self, name: Name) -> Result<Vec<u8>> {
        Ok(self.get(name)?.ok_or_else(|| missing(name))?.0)
    }

    pub(super) fn segment(&self, name: Name) -> Result<Segment> {
        Segment::decode(name, &self.require(name)?)
    }

    /// Writes an object. False if the condition of `mode` does not hold.
    pub(super) fn put(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<bool> {
        let size = payload.content_length();
        limits::check(name, size, name.kind.most_bytes())?;
        match self.wait(size, self.store.put_opts(&self.path(name), payload.clone(), mode.into()))? {
            Ok(_) => self.sent.fetch_add(size as u64, Ordering::Relaxed),
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                return Ok(false);
            }
            Err(error) => return Err(failed(format!("cannot write {name}"), error)),
        };
        Ok(true)
    }

    /// Whether the object has these bytes, if there is one.
    pub(super) fn holds(&self, name: Name, payload: &PutPayload) -> Result<Option<bool>> {
        let (mut expected, mut same) = (payload.iter().flatten(), true);
        let found = self.stream(name, |piece| {
            same &= piece.iter().eq(expected.by_ref().take(piece.len()));
            Ok(())
        })?;
        Ok(found.map(|_| same && expected.next().is_none()))
    }

    /// Makes an object unless there is one. False if that one has other bytes.
    pub(super) fn create(&self, name: Name, payload: &PutPayload) -> Result<bool> {
        for attempt in 0..ATTEMPTS {
            match self.put(name, payload, PutMode::Create) {
                Ok(true) => return Ok(true),
                // After a retry, the object in the way may be this very one; in a race, it may not be there yet.
                Ok(false) => match self.holds(name, payload)? {
                    Some(same) => return Ok(same),
                    None => std::thread::sleep(Duration::from_millis(50 << attempt)),
                },
                // A server may refuse an object that it has by hanging up on the upload.
                Err(error) => return self.holds(name, payload).ok().flatten().ok_or(error),
            }
        }
        Err(contended(name))
    }

    /// Replaces an object with what `edit` makes of it, if anything, without undoing another's edit.
    pub(super) fn edit(&self, name: Name, edit: impl Fn(&[u8]) -> Result<Option<Vec<u8>>>) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let (old, version) = self.get(name)?.ok_or_else(|| missing(name))?;
            let Some(new) = edit(&old)? else { return Ok(()) };
            let mode = match self.remote.address {
                Address::Folder(_) => PutMode::Overwrite,
                Address::S3 { .. } => PutMode::Update(version),
            };
            if self.put(name, &new.into(), mode)? {
                return Ok(());
            }
        }
        Err(contended(name))
    }

    pub(super) fn delete(&self, name: Name) -> Result<()> {
        match self.wait(0, self.store.delete(&self.path(name)))? {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(failed(format!("cannot delete {name}"), error)),
        }
    }
}

impl Drop for Bucket<'_> {
    fn drop(&mut self) {
        // Left to itself, a runtime waits without limit for a name lookup or a file operation that has timed out.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

const AGAIN: &str = "nothing is lost; once the remote can be reached, the same command goes on from here";

fn failed(what: String, error: object_store::Error) -> Error {
    // Each of the library's messages repeats those of its causes.
    Error::new(ErrorKind::Io, what).with_source(error.to_string()).with_help(AGAIN)
}

fn contended(name: Name) -> Error {
    Error::busy(format!("other pushes keep writing {name}"))
}

pub(super) fn missing(name: Name) -> Error {
    altered(format_args!("{name} is missing"))
}

fn s3(remote: &Remote, bucket: &str) -> Result<AmazonS3> {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 8, retry_timeout: remote.timeout / 2 };
    // The client's own limit on a whole request would cut a large upload short.
    let mut builder = AmazonS3Builder::from_env()
        .with_retry(retry)
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1day");
    for (name, value) in &remote.settings {
        let key = name.to_ascii_lowercase().parse();
        builder = builder.with_config(key.map_err(|_| Error::invalid(format!("`{name}` is no S3 setting")))?, value);
    }
    check_settings(&builder)?;
    let built = builder.with_bucket_name(bucket).build();
    built.map_err(|error| Error::invalid("the AWS_* settings cannot be used").with_source(error.to_string()))
}

/// Refuses the settings on which the client would panic, or fail without saying why.
fn check_settings(builder: &AmazonS3Builder) -> Result<()> {
    use AmazonS3ConfigKey::{AccessKeyId, Client, Endpoint, Region, S3Endpoint, SecretAccessKey, Token};
    for key in [AccessKeyId, SecretAccessKey, Token, Endpoint, S3Endpoint] {
        if builder.get_config_value(&key).is_some_and(|value| value.contains(char::is_control)) {
            let name = key.as_ref().to_ascii_uppercase();
            return Err(Error::invalid(format!("{name} has a line end or another control character")));
        }
    }
    if builder.get_config_value(&Region).is_some_and(|region| !super::is_plain_name(&region)) {
        return Err(Error::invalid("AWS_REGION is not the name of a region"));
    }
    let Some(endpoint) = builder.get_config_value(&S3Endpoint).or(builder.get_config_value(&Endpoint)) else {
        return Ok(());
    };
    let allows_http = builder.get_config_value(&Client(ClientConfigKey::AllowHttp)).is_some_and(|set| set != "false");
    // The client reads the endpoint with two parsers, which do not accept the same texts.
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    if let (Ok(uri), Ok(_)) = (endpoint.parse(), Url::parse(&endpoint)) {
        *request.uri_mut() = uri;
    }
    match request.uri().scheme_str() {
        Some("http") if !allows_http => Err(Error::invalid("the S3 endpoint is not encrypted")
            .with_help("use an https:// endpoint, or set AWS_ALLOW_HTTP=true")),
        Some("http" | "https") => Ok(()),
        _ => Err(Error::invalid("AWS_ENDPOINT_URL is not a URL that begins with https:// or http://")),
    }
}

/// Removes the `NAME#N` files of writes that were killed. No listing shows them, and they may hold erased bytes.
fn remove_unfinished(folder: &Path) -> std::io::Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().and_then(|file| Kind::Content.parse(file.split_once('#')?.0)).is_some() {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
