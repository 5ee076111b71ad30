"""The ids of the streams in which the adapters keep threads and sessions.

An id stays in the ledger for good, even once its stream is erased. So only text that looks like an opaque id appears in
it. Anything else, such as an e-mail address or a path, is replaced by its hash.
"""

import hashlib
import re

# No slug begins with `~`, so none is another text's hash.
_SLUG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")


def stream_id(namespace: str, *parts: str) -> str:
    """`stream://NAMESPACE/PART/PART`. Different parts give different ids."""
    for part in (namespace, *parts):
        if not isinstance(part, str):
            raise TypeError(f"a namespace or an id must be a str, not {part!r}")
    if not _SLUG.fullmatch(namespace):
        raise ValueError(f"a namespace is letters, digits, `-` and `_`, which {namespace!r} is not")
    return "/".join(
        [f"stream://{namespace}", *(part if _SLUG.fullmatch(part) else f"~{hashed(part)}" for part in parts)]
    )


def hashed(text: str) -> str:
    """32 hex digits that stand for `text`."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
