//! A remote on an S3 server. The rest of `remote/` makes no request and runs no async code.
//!
//! Each call blocks on a runtime that belongs to this one transfer, and every wait for the server has a time limit.

mod listing;
mod settings;

use std::ops::Range;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::StreamExt;
use object_store::aws::AmazonS3;
use object_store::path::Path as ObjectPath;
use object_store::{GetOptions, GetRange, ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};
use settings::Settings;
use tokio::runtime::{Handle, Runtime};

use super::Remote;
use super::bucket::{Listed, Sink, Storage, WriteOutcome, require_possible_size};
use super::layout::{Kind, Name};
use crate::base::error::{Error, ErrorKind, Result};

/// An upload's first try is allowed the timeout, and the timeout again for each this many bytes.
const BYTES_PER_TIMEOUT: f64 = (2 << 20) as f64;
/// How many times an upload or a download is tried.
///
/// The S3 client repeats failed requests too, but only within half the timeout from their start. A slow transfer has
/// used up that time before it fails.
const TRIES: usize = 3;
/// The pauses between an upload's tries, which double.
const UPLOAD_PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(TRIES - 1);

pub(super) struct S3 {
    client: AmazonS3,
    prefix: ObjectPath,
    endpoint: Option<String>,
    timeout: Duration,
    handle: Handle,
    /// Always `Some` until `drop` takes it.
    runtime: Option<Runtime>,
}

impl S3 {
    pub(super) fn open(remote: &Remote, bucket: &str, prefix: &ObjectPath) -> Result<Self> {
        let settings = Settings::of(remote)?;
        let (endpoint, client) = (settings.endpoint_address(), settings.client(bucket, prefix, remote.timeout)?);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(|error| Error::io("cannot start the transfer's threads", error))?;
        let handle = runtime.handle().clone();
        Ok(Self { client, prefix: prefix.clone(), endpoint, timeout: remote.timeout, handle, runtime: Some(runtime) })
    }

    fn folder(&self, kind: Kind) -> ObjectPath {
        self.prefix.clone().join(kind.folder())
    }

    fn path(&self, name: Name) -> ObjectPath {
        self.folder(name.kind).join(name.file())
    }

    /// Waits up to the timeout for an answer, or for the next piece of one.
    fn wait<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        self.wait_up_to(self.timeout, request)
    }

    fn wait_up_to<T>(&self, patience: Duration, request: impl Future<Output = T>) -> Result<T> {
        let answer = self.handle.block_on(async { tokio::time::timeout(patience, request).await });
        answer.map_err(|_| {
            Error::new(ErrorKind::Io, format!("there was no answer in {patience:.0?}")).with_help(RETRY_HELP)
        })
    }

    /// How long an upload of `size` bytes may take after `failures` failed tries. Each failure halves the expected
    /// speed.
    fn upload_patience(&self, size: usize, failures: u32) -> Duration {
        let timeouts = 1.0 + size as f64 / BYTES_PER_TIMEOUT * f64::from(1 << failures);
        Duration::try_from_secs_f64(self.timeout.as_secs_f64() * timeouts).unwrap_or(Duration::MAX)
    }
}

impl Storage for S3 {
    fn list(&self, kind: Kind, firsts: Range<u64>, most: usize) -> Result<Vec<Listed>> {
        let folder = self.folder(kind);
        let mut stream = match firsts.start.checked_sub(1) {
            Some(before) => self.client.list_with_offset(Some(&folder), &self.path(kind.at(before))),
            None => self.client.list(Some(&folder)),
        };
        let mut listed = Vec::new();
        while listed.len() < most
            && let Some(object) = self.wait(stream.next())?
        {
            let object = object.map_err(|error| failed(format!("cannot list {}/", kind.folder()), error))?;
            let name = object.location.filename().and_then(|file| kind.parse(file));
            match name.filter(|name| name.first >= firsts.start && self.path(*name) == object.location) {
                Some(name) if name.first >= firsts.end => break,
                Some(name) => listed.push(Listed { name, size: object.size }),
                None => {}
            }
        }
        listed.sort_by_key(|object| object.name.first);
        Ok(listed)
    }

    fn read(&self, name: Name, sink: Sink<'_>) -> Result<Option<UpdateVersion>> {
        let (path, unreadable) = (self.path(name), |error| failed(format!("cannot read {name}"), error));
        let object = match self.wait(self.client.get(&path))? {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            other => other.map_err(unreadable)?,
        };
        require_possible_size(name, object.meta.size)?;
        let version = UpdateVersion { e_tag: object.meta.e_tag.clone(), version: object.meta.version.clone() };
        let (mut pieces, mut received, mut retries) = (object.into_stream(), 0, 1..TRIES);
        loop {
            match self.wait(pieces.next()).and_then(|piece| piece.transpose().map_err(unreadable)) {
                Ok(None) => return Ok(Some(version)),
                Ok(Some(piece)) => received += sink(&piece).map(|()| piece.len() as u64)?,
                // The download resumes where it broke off, provided that the object is still the same version.
                Err(_) if version.e_tag.is_some() && retries.next().is_some() => {
                    let (if_match, range) = (version.e_tag.clone(), Some(GetRange::Offset(received)));
                    let rest = self.client.get_opts(&path, GetOptions { if_match, range, ..GetOptions::default() });
                    pieces = self.wait(rest)?.map_err(unreadable)?.into_stream();
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn version(&self, name: Name) -> Result<Option<UpdateVersion>> {
        match self.wait(self.client.head(&self.path(name)))? {
            Ok(object) => Ok(Some(UpdateVersion { e_tag: object.e_tag, version: object.version })),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(failed(format!("cannot read {name}"), error)),
        }
    }

    fn write(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<WriteOutcome> {
        use object_store::Error::{AlreadyExists, Generic, Precondition};
        let (path, unwritten) = (self.path(name), |error| failed(format!("cannot write {name}"), error));
        let (mut pauses, mut failures) = (UPLOAD_PAUSES.build(), 0);
        loop {
            let request = self.client.put_opts(&path, payload.clone(), mode.clone().into());
            let failure = match self.wait_up_to(self.upload_patience(payload.content_length(), failures), request) {
                Ok(Ok(_)) => return Ok(WriteOutcome::Written),
                // The client also reports status 409, which means another write is in flight, as `AlreadyExists`.
                Ok(Err(AlreadyExists { .. } | Precondition { .. })) => return Ok(WriteOutcome::Refused),
                Ok(Err(error @ Generic { .. })) => unwritten(error),
                Ok(Err(refusal)) => return Err(unwritten(refusal)),
                Err(silence) => silence,
            };
            let Some(pause) = pauses.next() else { return Err(failure) };
            failures += 1;
            tracing::warn!(object = %name, failures, "an upload failed, and is tried again");
            std::thread::sleep(pause);
        }
    }

    fn delete(&self, name: Name) -> Result<()> {
        match self.wait(self.client.delete(&self.path(name)))? {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(failed(format!("cannot delete {name}"), error)),
        }
    }

    fn endpoint(&self) -> Option<String> {
        self.endpoint.clone()
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        // Dropping a runtime waits for its blocking tasks. A DNS lookup that has timed out could block that for ever.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

const RETRY_HELP: &str = "nothing is lost; once the remote can be reached, another try goes on from here";

fn failed(what: String, error: object_store::Error) -> Error {
    // The client's message already includes those of its causes. Only the text is kept, so that they are not shown
    // twice.
    Error::new(ErrorKind::Io, what).with_source(error.to_string()).with_help(RETRY_HELP)
}
