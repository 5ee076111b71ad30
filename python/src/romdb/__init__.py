"""One signed file for an AI agent's state, history and runs.

    archive = romdb.open("agent.romdb", create=True)
    archive.append("stream://support/ticket-17", b"May I have a refund?")
    archive.verify().ok

Start with `open`, which gives an `Archive`. A `Host` runs plans. The adapters for agent frameworks are
`romdb.langgraph`, `romdb.openai_agents` and `romdb.claude_agent_sdk`.
"""

from romdb import _native
from romdb._archive import Archive
from romdb._arguments import Age, Data, Labels, Time, Trust
from romdb._batch import Batch
from romdb._capabilities import Call, CallError, Capability, Material, UnknownOutcome
from romdb._errors import (
    BusyError,
    ConflictError,
    CorruptError,
    DivergedError,
    ErasedError,
    Error,
    InternalError,
    InvalidError,
    IoError,
    LimitError,
    NotFoundError,
    UnsupportedVersionError,
    UntrustedError,
)
from romdb._host import Host
from romdb._keys import Key, Signer
from romdb._opening import open, open_reader, repair
from romdb._policy import Approval, Approver, Effect, OnError, Retry
from romdb._proofs import check_consistency_proof, check_event_proof, check_prefix_proof, check_proof
from romdb._reader import Reader
from romdb._reports import (
    AsOf,
    Changes,
    Compaction,
    Finding,
    ProvenEvent,
    ProvenFile,
    ProvenPrefix,
    ProvenRom,
    RepairReport,
    Stats,
    TrustedKey,
    Usage,
    VerifyReport,
)
from romdb._results import (
    AnyHit,
    Appended,
    BatchReceipt,
    Dropped,
    EraseChoice,
    EraseReport,
    Event,
    EventRange,
    ExportSummary,
    HardLinks,
    History,
    Hold,
    HoldTarget,
    ImportSummary,
    Leftover,
    Location,
    Lookup,
    Role,
    RomInfo,
    Saved,
    StreamInfo,
    Turn,
)
from romdb._runs import (
    CallInDoubt,
    CallInfo,
    CapabilityChange,
    DecisionInfo,
    Failure,
    GatedCall,
    GateRequest,
    Pin,
    Progress,
    Replay,
    Run,
    ServedBy,
    Status,
    UpcomingArgs,
    Value,
)

__version__ = _native.VERSION

__all__ = [
    "Age",
    "AnyHit",
    "Appended",
    "Approval",
    "Approver",
    "Archive",
    "AsOf",
    "Batch",
    "BatchReceipt",
    "BusyError",
    "Call",
    "CallError",
    "CallInDoubt",
    "CallInfo",
    "Capability",
    "CapabilityChange",
    "Changes",
    "Compaction",
    "ConflictError",
    "CorruptError",
    "Data",
    "DecisionInfo",
    "DivergedError",
    "Dropped",
    "Effect",
    "EraseChoice",
    "EraseReport",
    "ErasedError",
    "Error",
    "Event",
    "EventRange",
    "ExportSummary",
    "Failure",
    "Finding",
    "GateRequest",
    "GatedCall",
    "HardLinks",
    "History",
    "Hold",
    "HoldTarget",
    "Host",
    "ImportSummary",
    "InternalError",
    "InvalidError",
    "IoError",
    "Key",
    "Labels",
    "Leftover",
    "LimitError",
    "Location",
    "Lookup",
    "Material",
    "NotFoundError",
    "OnError",
    "Pin",
    "Progress",
    "ProvenEvent",
    "ProvenFile",
    "ProvenPrefix",
    "ProvenRom",
    "Reader",
    "RepairReport",
    "Replay",
    "Retry",
    "Role",
    "RomInfo",
    "Run",
    "Saved",
    "ServedBy",
    "Signer",
    "Stats",
    "Status",
    "StreamInfo",
    "Time",
    "Trust",
    "TrustedKey",
    "Turn",
    "UnknownOutcome",
    "UnsupportedVersionError",
    "UntrustedError",
    "UpcomingArgs",
    "Usage",
    "Value",
    "VerifyReport",
    "check_consistency_proof",
    "check_event_proof",
    "check_prefix_proof",
    "check_proof",
    "open",
    "open_reader",
    "repair",
]

# A traceback then shows each exception by its public name.
for _name in __all__:
    if isinstance(_item := globals()[_name], type) and issubclass(_item, Exception):
        _item.__module__ = __name__
del _name, _item
