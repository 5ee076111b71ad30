//! A remote of one test's own, and direct access to its objects.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};
use romdb::Remote;

use crate::mock::Mock;
use crate::server::{PASSWORD, Server, USER};

/// Each object's bytes by its name below the remote's URL.
pub type Objects = BTreeMap<String, Vec<u8>>;

pub struct Site {
    url: String,
    server: Option<Server>,
    mock_port: Option<u16>,
    folder: tempfile::TempDir,
}

/// Fixed credentials and an endpoint on loopback, so that no client looks for either elsewhere.
pub fn settings(port: u16) -> Vec<(&'static str, String)> {
    vec![
        ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
        ("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{port}")),
        ("AWS_ALLOW_HTTP", "true".into()),
        ("AWS_ACCESS_KEY_ID", USER.into()),
        ("AWS_SECRET_ACCESS_KEY", PASSWORD.into()),
    ]
}

/// Gives a command these settings in place of the caller's own, and no proxy.
pub fn configure<'c>(command: &'c mut Command, settings: &[(&str, String)]) -> &'c mut Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
        command.env_remove(name);
    }
    command.env("NO_PROXY", "*").envs(settings.iter().cloned())
}

pub fn files_in(folder: &Path) -> Objects {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let name = |path: &Path| path.strip_prefix(folder).unwrap().to_str().unwrap().replace('\\', "/");
    files.map(|file| (name(file.path()), std::fs::read(file.path()).unwrap())).collect()
}

impl Site {
    pub fn new() -> Self {
        let Some(program) = std::env::var_os("ROMDB_TEST_MINIO") else { return Self::in_folder() };
        let folder = tempfile::tempdir().unwrap();
        Self {
            url: "s3://fleet/plans".into(),
            server: Some(Server::start(program, folder.path())),
            mock_port: None,
            folder,
        }
    }

    pub fn in_folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url: url::Url::from_file_path(folder.path()).unwrap().into(), server: None, mock_port: None, folder }
    }

    /// A remote on a mock server, whose objects only the mock gives access to.
    pub fn on(mock: &Mock) -> Self {
        Self { url: "s3://fleet/plans".into(), mock_port: Some(mock.port), ..Self::in_folder() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("ROMDB_TEST_MINIO names no program")
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        self.server.iter().map(Server::port).chain(self.mock_port).flat_map(settings).collect()
    }

    pub fn remote(&self) -> Remote {
        self.settings()
            .iter()
            .fold(Remote::new(&self.url).unwrap(), |remote, (name, value)| remote.setting(name, value))
    }

    pub fn configure<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        configure(command, &self.settings())
    }

    fn with_client<T>(server: &Server, body: impl AsyncFnOnce(AmazonS3) -> object_store::Result<T>) -> T {
        let configure = |builder: AmazonS3Builder, (name, value): (&str, String)| {
            builder.with_config(name.to_lowercase().parse().unwrap(), value)
        };
        let builder = settings(server.direct_port()).into_iter().fold(AmazonS3Builder::new(), configure);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(body(builder.with_bucket_name("fleet").build().unwrap())).unwrap()
    }

    pub fn objects(&self) -> Objects {
        let Some(server) = &self.server else {
            return files_in(self.folder()).into_iter().filter(|(name, _)| name != ".lock").collect();
        };
        Self::with_client(server, async |client| {
            let mut objects = Objects::new();
            for object in client.list(None).try_collect::<Vec<_>>().await? {
                let bytes = client.get(&object.location).await?.bytes().await?;
                objects.insert(object.location.as_ref().strip_prefix("plans/").unwrap().into(), bytes.into());
            }
            Ok(objects)
        })
    }

    /// The names of the objects in one of the remote's folders, in order.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let Some(server) = &self.server else {
            return self.objects().into_keys().filter(|name| name.starts_with(folder)).collect();
        };
        let listed: Vec<_> = Self::with_client(server, async |client| client.list(None).try_collect().await);
        let names = listed.iter().filter_map(|object| object.location.as_ref().strip_prefix("plans/"));
        names.filter(|name| name.starts_with(folder)).map(str::to_owned).collect()
    }

    /// Writes an object, or deletes it.
    pub fn set(&self, name: &str, bytes: Option<&[u8]>) {
        self.set_all([(name, bytes)]);
    }

    fn set_all<'a>(&self, changes: impl IntoIterator<Item = (&'a str, Option<&'a [u8]>)>) {
        if let Some(server) = &self.server {
            return Self::with_client(server, async |client| {
                let change = async |(name, bytes): (&str, Option<&[u8]>)| {
                    let key = format!("plans/{name}").into();
                    match bytes {
                        Some(bytes) => client.put(&key, bytes.to_vec().into()).await.map(drop),
                        None => client.delete(&key).await,
                    }
                };
                futures_util::stream::iter(changes.into_iter().map(Ok)).try_for_each_concurrent(8, change).await
            });
        }
        for (name, bytes) in changes {
            let file = self.folder().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            bytes.map_or_else(|| std::fs::remove_file(&file), |bytes| std::fs::write(&file, bytes)).unwrap();
        }
    }

    /// Makes these the remote's only objects.
    pub fn restore(&self, objects: &Objects) {
        let now = self.objects();
        let changed = objects.iter().filter(|(name, bytes)| now.get(*name) != Some(bytes)).map(|(name, _)| name);
        let names = now.keys().filter(|name| !objects.contains_key(*name)).chain(changed);
        self.set_all(names.map(|name| (name.as_str(), objects.get(name).map(Vec::as_slice))));
    }

    pub fn holds(&self, needle: &[u8]) -> bool {
        self.objects().values().any(|bytes| memchr::memmem::find(bytes, needle).is_some())
    }
}
