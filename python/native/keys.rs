//! Secret keys, signers that are written in Python, and the keys that an archive trusts.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use romdb::{Error, ErrorKind, PublicKey, Result, Role, Signer};

use crate::arguments::{Parsed, bytes_from, unwrapped};
use crate::call::{Cause, attached, passing_through, released, released_json};
use crate::handle::Handle;
use crate::invoke::invoke;

#[pyclass(frozen, module = "romdb._native")]
pub struct Key(romdb::Key);

#[pymethods]
impl Key {
    #[staticmethod]
    fn generate(py: Python<'_>) -> PyResult<Self> {
        released(py, romdb::Key::generate).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        released(py, || romdb::Key::load(path)).map(Self)
    }

    #[staticmethod]
    fn from_pem(py: Python<'_>, pem: &str) -> PyResult<Self> {
        released(py, || romdb::Key::from_pem(pem)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        released(py, || self.0.save(path))
    }

    fn public_key(&self) -> String {
        self.0.public_key().to_string()
    }

    fn sign(&self, py: Python<'_>, message: &[u8]) -> PyResult<Vec<u8>> {
        released(py, || self.0.sign(message)).map(Vec::from)
    }
}

/// What signs. The two are kept apart because the library checks each signature of any signer but its own key.
#[derive(Clone)]
pub enum Signing {
    Key(romdb::Key),
    Python(Arc<PythonSigner>),
}

impl Signing {
    pub fn signer(&self) -> &dyn Signer {
        match self {
            Self::Key(key) => key,
            Self::Python(signer) => signer,
        }
    }
}

/// A [`Key`], or a public key with the function that signs for it.
impl FromPyObject<'_, '_> for Signing {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(key) = object.cast::<Key>() {
            return Ok(Self::Key(key.get().0.clone()));
        }
        let (Parsed(public_key), sign) = object.extract()?;
        Ok(Self::Python(Arc::new(PythonSigner { public_key, sign })))
    }
}

pub struct PythonSigner {
    public_key: PublicKey,
    sign: Py<PyAny>,
}

impl Signer for PythonSigner {
    fn public_key(&self) -> PublicKey {
        self.public_key
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64]> {
        attached(|py| {
            let signature = invoke(self.sign.bind(py), (message,)).and_then(|signature| {
                let bytes = bytes_from("sign()", &signature)?;
                let wrong =
                    |_| PyValueError::new_err(format!("an Ed25519 signature has 64 bytes, not {}", bytes.len()));
                <[u8; 64]>::try_from(&*bytes).map_err(wrong)
            });
            signature.map_err(|exception| match exception.is_instance_of::<PyException>(py) {
                true => Error::new(ErrorKind::Io, "the signer failed").with_source(Cause(exception)),
                // Ctrl-C and `sys.exit` are not the signer's failures.
                false => passing_through(exception),
            })
        })
    }
}

#[pymethods]
impl Handle {
    fn public_key(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.archive(py)?.public_key().to_string())
    }

    fn keys(&self, py: Python<'_>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.keys())
    }

    fn check_role(&self, py: Python<'_>, role: Parsed<Role>) -> PyResult<()> {
        let archive = self.archive(py)?;
        released(py, || archive.check_role(role.0))
    }

    fn add_key(&self, py: Python<'_>, name: &str, key: Parsed<PublicKey>, roles: Vec<Parsed<Role>>) -> PyResult<()> {
        let archive = self.archive(py)?;
        released(py, || archive.add_key(name, key.0, &Vec::from_iter(unwrapped(roles))))
    }

    fn revoke_key(&self, py: Python<'_>, name: &str, since: Option<u64>) -> PyResult<()> {
        let archive = self.archive(py)?;
        released(py, || since.map_or_else(|| archive.revoke_key(name), |since| archive.revoke_key_since(name, since)))
    }
}
