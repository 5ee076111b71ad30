//! A remote on an S3 server. Nothing outside this folder makes a request or runs async code.

mod settings;
mod strays;

use std::ops::Range;
use std::time::Duration;

use futures_util::StreamExt;
use object_store::aws::AmazonS3;
use object_store::path::Path as ObjectPath;
use object_store::{GetOptions, GetRange, ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};
use settings::Settings;
use tokio::runtime::{Handle, Runtime};

use super::Remote;
use super::bucket::{Listed, Sink, Storage, back_off, require_possible_size};
use super::layout::{Kind, Name};
use crate::base::error::{Error, ErrorKind, Result};

/// An upload's first try may take the timeout once more for each so many bytes.
const BYTES_PER_TIMEOUT: f64 = (2 << 20) as f64;
/// How often an upload or a download is tried. The client repeats a request too, but only within half the timeout
/// from its start, which a slow transfer has used up when it fails.
const TRIES: u32 = 3;

pub(super) struct S3 {
    client: AmazonS3,
    prefix: ObjectPath,
    endpoint: Option<String>,
    timeout: Duration,
    handle: Handle,
    /// Taken only when this is dropped.
    runtime: Option<Runtime>,
}

impl S3 {
    pub(super) fn open(remote: &Remote, bucket: &str, prefix: &ObjectPath) -> Result<Self> {
        let settings = Settings::of(remote)?;
        let (endpoint, client) = (settings.endpoint_origin(), settings.client(bucket, prefix, remote.timeout)?);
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

    /// Waits for an answer, or for the next piece of one.
    fn wait<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        self.wait_up_to(self.timeout, request)
    }

    fn wait_up_to<T>(&self, patience: Duration, request: impl Future<Output = T>) -> Result<T> {
        let answer = self.handle.block_on(async { tokio::time::timeout(patience, request).await });
        answer.map_err(|_| Error::new(ErrorKind::Io, format!("there was no answer in {patience:.0?}")).with_help(AGAIN))
    }

    /// How long an upload of `size` bytes may take after `failures`. Each one halves the speed that is expected.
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

    fn write(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<bool> {
        use object_store::Error::{AlreadyExists, Generic, Precondition};
        let (path, unwritten) = (self.path(name), |error| failed(format!("cannot write {name}"), error));
        let mut failures = 0;
        loop {
            let request = self.client.put_opts(&path, payload.clone(), mode.clone().into());
            let failure = match self.wait_up_to(self.upload_patience(payload.content_length(), failures), request) {
                Ok(Ok(_)) => return Ok(true),
                // A 409, for another write in flight, comes as `AlreadyExists` too.
                Ok(Err(AlreadyExists { .. } | Precondition { .. })) => return Ok(false),
                Ok(Err(error @ Generic { .. })) => unwritten(error),
                Ok(Err(refusal)) => return Err(unwritten(refusal)),
                Err(silence) => silence,
            };
            failures += 1;
            if failures == TRIES {
                return Err(failure);
            }
            back_off(failures);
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
        // Left to itself, a runtime waits without limit for a name lookup that has timed out.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

const AGAIN: &str = "nothing is lost; once the remote can be reached, the same command goes on from here";

fn failed(what: String, error: object_store::Error) -> Error {
    // Each of the library's messages repeats those of its causes.
    Error::new(ErrorKind::Io, what).with_source(error.to_string()).with_help(AGAIN)
}
