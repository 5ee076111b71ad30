"""Checking proofs, which needs no archive. Each function raises unless its proof holds under the key `trust`."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from romdb import _native
from romdb._arguments import Data, StrPath, Trust, data_bytes, read_method, trust_bytes
from romdb._decoding import parse
from romdb._reports import AsOf, ProvenEvent, ProvenPrefix, ProvenRom

if TYPE_CHECKING:
    from _typeshed import SupportsRead


def check_proof(proof: Data, content: Data | SupportsRead[bytes], *, trust: Trust) -> ProvenRom:
    """Checks that an archive saved `content`, which is bytes or a binary file, as `Reader.prove` says."""
    file = io.BytesIO(data_bytes(content)) if isinstance(content, Data) else content
    return parse(ProvenRom, _native.check_proof(data_bytes(proof), trust_bytes(trust), read_method(file)))


def check_event_proof(proof: Data, data: Data, *, trust: Trust) -> ProvenEvent:
    """Checks that `data` is the event that `Reader.prove_event` proved."""
    return parse(ProvenEvent, _native.check_event_proof(data_bytes(proof), trust_bytes(trust), data_bytes(data)))


def check_prefix_proof(proof: Data, folder: StrPath, *, trust: Trust) -> ProvenPrefix:
    """Checks that `folder` has exactly the files that `Reader.prove_prefix` proved."""
    return parse(ProvenPrefix, _native.check_prefix_proof(data_bytes(proof), trust_bytes(trust), folder))


def check_consistency_proof(proof: Data, checkpoint: Data, *, trust: Trust) -> AsOf:
    """Checks that the ledger has only grown since `checkpoint`, as `Reader.prove_since` says."""
    return parse(AsOf, _native.check_consistency_proof(data_bytes(proof), trust_bytes(trust), data_bytes(checkpoint)))
