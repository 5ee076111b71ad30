"""A small language model as a pure romdb capability, and the probe that locks it.

With no argument it answers one call. With `--probe MODEL_ID` it prints what a replay
must find unchanged.
"""

import hashlib
import importlib.metadata
import json
import sys
from pathlib import Path
from typing import Any

MODELS = Path("models")
WEIGHTS = "model.safetensors"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def probe(model_id: str) -> str:
    """Everything besides the run's own records that decides which token is drawn."""
    folder = MODELS / model_id
    weights = sha256(folder / WEIGHTS)
    others = sorted(p for p in folder.iterdir() if p.is_file() and p.name != WEIGHTS)
    listing = "".join(f"{sha256(path)} {path.name}\n" for path in others)
    settings = hashlib.sha256(listing.encode()).hexdigest()
    libraries = [
        f"{n} {importlib.metadata.version(n)}" for n in ("torch", "transformers")
    ]
    return ", ".join([f"weights {weights}", f"other files {settings}", *libraries])


def generate(call: dict[str, Any]) -> dict[str, str]:
    """Every setting comes from the call, which in a replay carries the run's."""
    # These take seconds to import, and the probe needs neither.
    import torch  # type: ignore[import-not-found, unused-ignore]
    import transformers  # type: ignore[import-not-found, unused-ignore]

    environment, value = call["environment"], call["input"]
    provider, parameters = environment["provider"], environment["parameters"]
    # Sums of floats depend on how they are split among threads.
    torch.set_num_threads(int(environment["compute_shape"]["threads"]))

    folder = MODELS / provider["model_id"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=getattr(torch, provider["quantization_profile"])
    )
    text = value["question"]
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True
        )
    tokens = tokenizer(text, return_tensors="pt")

    torch.manual_seed(environment["seed"])
    generated = model.generate(
        **tokens,
        do_sample=True,
        temperature=float(parameters["temperature"]),
        max_new_tokens=int(parameters["max_new_tokens"]),
        pad_token_id=tokenizer.eos_token_id,
    )
    answer = generated[0, tokens["input_ids"].shape[1] :]
    return {**value, "answer": tokenizer.decode(answer, skip_special_tokens=True)}


def main() -> None:
    match sys.argv[1:]:
        case ["--probe", model_id]:
            try:
                print(probe(model_id))
            except (OSError, importlib.metadata.PackageNotFoundError) as error:
                sys.exit(f"{error}; README.md says what to install")
        case []:
            call = json.load(sys.stdin.buffer)
            if "question" in call["input"]:
                print(json.dumps({"output": generate(call)}))
            else:
                message = "the input needs a `question`"
                print(
                    json.dumps({"error": {"code": "NO_QUESTION", "message": message}})
                )
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
