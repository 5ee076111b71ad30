"""Secret keys, and signers whose key is kept elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias, runtime_checkable

from romdb import _native
from romdb._arguments import StrPath


@runtime_checkable
class Signer(Protocol):
    """Makes Ed25519 signatures. Write one to keep the secret in a key service, and give it wherever a `Key` goes."""

    def public_key(self) -> bytes | str:
        """The public key: its 32 bytes, or `"ed25519:HEX"`."""

    def sign(self, message: bytes, /) -> bytes:
        """The 64 bytes of the pure Ed25519 signature of `message`.

        It may be called on any thread that writes, while the archive's write lock is held. So it must not use the
        archive, or wait for an event loop that does. If it raises, nothing is stored.
        """


class Key:
    """A secret key in memory. Get one from `generate`, `load` or `from_pem`."""

    def __init__(self, native: _native.Key) -> None:
        self._native = native

    @classmethod
    def generate(cls) -> Key:
        """A new key. Unless you `save` it, nothing can write to its archives once this process ends."""
        return cls(_native.Key.generate())

    @classmethod
    def load(cls, path: StrPath) -> Key:
        """The key in a PEM file, as `romdb key new` and OpenSSL write it."""
        return cls(_native.Key.load(path))

    @classmethod
    def from_pem(cls, pem: str | bytes) -> Key:
        """The key in PEM text, such as a secret that the environment holds."""
        return cls(_native.Key.from_pem(pem.decode() if isinstance(pem, bytes) else pem))

    def save(self, path: StrPath) -> None:
        """Writes a new file that only its owner can read. A key is never overwritten."""
        self._native.save(path)

    def public_key(self) -> str:
        """The public half, as `"ed25519:HEX"`."""
        return self._native.public_key()

    def sign(self, message: bytes, /) -> bytes:
        """The Ed25519 signature of `message`."""
        return self._native.sign(message)

    def __repr__(self) -> str:
        return f"<romdb.Key {self.public_key()}>"


Signing: TypeAlias = _native.Key | tuple[str, Callable[[bytes], bytes]]


def signing(signer: Signer) -> Signing:
    """The form in which the native module takes a key or a signer."""
    if type(signer) is Key:
        return signer._native
    if not isinstance(signer, Signer):
        raise TypeError(f"a key is a romdb.Key, or has public_key() and sign(), which {type(signer).__name__} lacks")
    return public_key_text(signer.public_key()), signer.sign


def public_key_text(key: bytes | str) -> str:
    if not isinstance(key, bytes | str):
        raise TypeError(f"a public key is 32 bytes or 'ed25519:HEX', not {type(key).__name__}")
    return f"ed25519:{key.hex()}" if isinstance(key, bytes) else key
