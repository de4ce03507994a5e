"""Every file that laso fetches from Hugging Face, each pinned to a commit and a SHA-256."""

import contextlib
import hashlib
import os
import pathlib

from laso_tf import progress, storage
from laso_tf.errors import UserError

WEIGHTS = "model.safetensors"

# repository: (commit, {file: SHA-256})
PINS = {
    "google/siglip2-base-patch16-224": (
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        {
            WEIGHTS: "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
            "tokenizer.model": "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
        },
    ),
    "google/siglip2-base-patch16-384": (
        "f775b65a79762255128c981547af89addcfe0f88",
        {
            WEIGHTS: "ed72c0ace85020ae610fc817c2538b9cae5a477b012a50859c60af5b3ad30857",
            "tokenizer.model": "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
        },
    ),
    "facebook/dinov2-small": (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        {WEIGHTS: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"},
    ),
    "timm/resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        {WEIGHTS: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"},
    ),
    "timm/resnet34.a1_in1k": (
        "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        {WEIGHTS: "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2"},
    ),
    "timm/resnet50.a1_in1k": (
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        {WEIGHTS: "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"},
    ),
    "timm/inception_v3.tv_in1k": (
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        {WEIGHTS: "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb"},
    ),
    "sentence-transformers/all-MiniLM-L6-v2": (
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        {
            WEIGHTS: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
            "tokenizer.json": "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        },
    ),
    "microsoft/resnet-50": (
        "34c2154c194f829b11125337b98c8f5f9965ff19",
        {"config.json": "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e"},
    ),
}


def pinned_hash(repository: str, filename: str = WEIGHTS) -> str:
    return PINS[repository][1][filename]


def download(repository: str, filename: str = WEIGHTS) -> str:
    """The local path of a file of `PINS`. Hugging Face is contacted only if it is not cached, or is damaged."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    commit, expected = PINS[repository][0], pinned_hash(repository, filename)
    path = huggingface_hub.try_to_load_from_cache(repository, filename, revision=commit)
    if isinstance(path, str):
        if _has_hash(path, expected):
            return path
        progress.note(f"{path} is damaged, so it is downloaded again.")
    else:
        cache = huggingface_hub.constants.HF_HUB_CACHE
        progress.note(f"Downloading {filename} of {repository} into {cache}; this is done once.")
    try:
        path = huggingface_hub.hf_hub_download(
            repository,
            filename,
            revision=commit,
            force_download=isinstance(path, str),
            token=False,  # Every file is public, and the user's token would go to any mirror.
        )
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        raise UserError(
            f"Could not download {filename} of {repository} ({type(error).__name__}). Check the connection to "
            f"huggingface.co and the free space, or copy {huggingface_hub.constants.HF_HUB_CACHE} from a "
            "machine that has the file."
        ) from error
    if not _has_hash(path, expected):
        raise UserError(
            f"{filename} of {repository} arrived changed: its SHA-256 is not {expected}. Try again, and if it "
            "recurs, check the proxy or mirror (HF_ENDPOINT) that it comes through."
        )
    return path


def sha256(path: str) -> str:
    digest = hashlib.sha256()
    with storage.open_file(path) as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()


def _has_hash(path: str, expected: str) -> bool:
    """Hashing takes seconds, so a file that passed is not read again while its size and times stay the same."""
    import huggingface_hub

    status = os.stat(path)
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
    receipt = pathlib.Path(huggingface_hub.constants.HF_ASSETS_CACHE, "laso_tf", "verified", expected)
    with contextlib.suppress(OSError):
        # File times tick coarsely, so a receipt from the tick of the last change proves nothing.
        if receipt.read_bytes() == stamp and receipt.stat().st_mtime_ns > status.st_ctime_ns:
            return True
    if sha256(path) != expected:
        return False
    with contextlib.suppress(OSError, UserError):  # A read-only cache is hashed every time.
        storage.write_bytes(str(receipt), stamp)
    return True
