"""The PyTorch side of the benchmarks. It runs in the environment of benchmarks/requirements.txt.

python benchmarks/torch_peers.py features PIXELS.npy OUTPUT.npz BACKBONE...
python benchmarks/torch_peers.py tag BACKBONE FOLDER LABELS [alone]
python benchmarks/torch_peers.py video FOLDER LABELS
python benchmarks/torch_peers.py step

The last three do one round of work for each line of standard input,
and print images, seconds of video or steps a second.
"""

import functools
import itertools
import pathlib
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

SIGLIP_SIZES = {"siglip2_base": 224, "siglip2_base_384": 384}


def backbone(name: str) -> nn.Module:
    if name.startswith("resnet"):
        import timm

        return timm.create_model(f"{name}.a1_in1k", pretrained=True, num_classes=0).eval()
    import transformers

    transformers.logging.set_verbosity_error()  # It would list every weight of the unused text tower.
    if name in SIGLIP_SIZES:
        repository = f"google/siglip2-base-patch16-{SIGLIP_SIZES[name]}"
        return transformers.SiglipVisionModel.from_pretrained(repository).eval()
    return transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()


def outputs(name: str, model: nn.Module, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
    """From (n, height, width, 3) bytes, which stay channels-last in memory."""
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    scaled = pixels / 127.5 - 1 if name in SIGLIP_SIZES else (pixels / 255 - mean) / std
    result = model(scaled.permute(0, 3, 1, 2).to(next(model.parameters()).dtype))
    if name in SIGLIP_SIZES:
        return {"vector": functional.normalize(result.pooler_output)}
    if name != "dinov2_small":
        return {"vector": result}
    first, rest = result.last_hidden_state[:, 0], result.last_hidden_state[:, 1:]
    patches = rest.reshape(-1, 8, 2, 8, 2, 384).mean(dim=(2, 4)).flatten(1, 2)
    return {"vector": torch.cat([first, rest.mean(dim=1)], dim=1), "patches": patches}


def features(pixels_path: str, output_path: str, *names: str) -> None:
    pixels = torch.from_numpy(np.load(pixels_path))
    with torch.inference_mode():
        found = {name: outputs(name, backbone(name), pixels) for name in names}
    np.savez(
        output_path,
        **{f"{name} {key}": value.numpy() for name in names for key, value in found[name].items()},
    )


def load_at(size: int, paths: list[pathlib.Path]) -> torch.Tensor:
    resized = [
        Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BICUBIC) for path in paths
    ]
    return torch.from_numpy(np.stack(resized))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def layer_seconds(precision: torch.dtype) -> float:
    layer, tokens = nn.Linear(768, 3072, dtype=precision), torch.rand(400, 768, dtype=precision)
    return min(seconds(lambda: layer(tokens)) for _ in range(3))


def rounds(rate: Callable[[], float]) -> None:
    print("loaded", flush=True)
    for _ in sys.stdin:
        print(rate(), flush=True)


def tag(name: str, folder: str, labels: str, alone: str = "") -> None:
    """One vector an image, and a linear score of it for each label. `alone` finishes each before it reads the next."""
    model, paths = (
        backbone(name).to(memory_format=torch.channels_last),
        sorted(pathlib.Path(folder).iterdir()),
    )
    load = functools.partial(load_at, SIGLIP_SIZES.get(name, 224))
    loader = torch.utils.data.DataLoader(
        paths, batch_size=8, num_workers=2, collate_fn=load, persistent_workers=True
    )
    # One layer shows which precision is faster. Where bfloat16 is emulated, the whole network would take minutes.
    precision = min((torch.float32, torch.bfloat16), key=layer_seconds)
    model.to(precision)  # Under autocast, or converted in inference mode, it is a third slower.
    with torch.inference_mode():
        head = nn.Linear(
            outputs(name, model, load(paths[:1]))["vector"].shape[1], int(labels), dtype=precision
        )

        def tags() -> list[list[list[float]]]:
            batches = (load([path]) for path in paths) if alone else loader
            return [head(outputs(name, model, pixels)["vector"]).sigmoid().tolist() for pixels in batches]

        rounds(lambda: len(paths) / seconds(tags))


def video(folder: str, labels: str) -> None:
    """One frame a second. PyAV decodes with all cores and scales, and the frames go through in batches."""
    import av

    precision = min((torch.float32, torch.bfloat16), key=layer_seconds)
    model = backbone("siglip2_base").to(memory_format=torch.channels_last).to(precision)
    head, lengths = nn.Linear(768, int(labels), dtype=precision), {}

    def frames(path: pathlib.Path) -> Iterator[np.ndarray]:
        with av.open(str(path)) as container:
            container.streams.video[0].thread_type = "AUTO"
            lengths[path], due = container.duration / av.time_base, 0
            for frame in container.decode(video=0):
                if frame.time >= due:
                    due += 1
                    yield frame.to_ndarray(width=224, height=224, format="rgb24")

    def tags() -> None:
        pixels = itertools.chain.from_iterable(map(frames, sorted(pathlib.Path(folder).iterdir())))
        while batch := list(itertools.islice(pixels, 8)):
            head(
                outputs("siglip2_base", model, torch.from_numpy(np.stack(batch)))["vector"]
            ).sigmoid().tolist()

    with torch.inference_mode():
        rounds(lambda: 1 / seconds(tags) * sum(lengths.values()))


def step() -> None:
    """The step of the coco_mlp recipe: the same layers, batch, losses and optimizers."""

    def block(inputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, 1024, bias=False), nn.BatchNorm1d(1024), nn.LeakyReLU(0.2), nn.Dropout(0.5)]

    networks = nn.ModuleList(
        nn.Sequential(*block(4096), *block(1024), nn.Linear(1024, 2048), nn.ReLU()) for _ in range(3)
    )
    classifier, x, labels = nn.Linear(2048, 64), torch.rand(512, 2048), (torch.rand(512, 64) < 0.05).float()
    optimizers = [torch.optim.Adam(part.parameters()) for part in (classifier, networks)]

    def entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="sum") / 512

    def once(bfloat16: bool) -> None:
        y, others = x.roll(256, 0), labels.roll(256, 0)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            both, only = (network(torch.cat([x, y], 1)).float() for network in networks[:2])
            either, rebuilt = (
                networks[2](torch.cat([torch.cat([x, only]), torch.cat([y, both])], 1)).float().chunk(2)
            )
        loss = 2 * entropy(classifier(x), labels) + 2 * functional.mse_loss(rebuilt, x)
        loss = loss + sum(functional.mse_loss(z, z.roll(256, 0)) for z in (both, either))
        for z, targets in (
            (both, labels * others),
            (only, labels * (1 - others)),
            (either, labels.maximum(others)),
        ):
            loss = loss + entropy(
                functional.linear(z, classifier.weight.detach(), classifier.bias.detach()), targets
            )
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def rate(bfloat16: bool) -> float:
        return 4 / seconds(lambda: [once(bfloat16) for _ in range(4)])

    faster = max((False, True), key=lambda bfloat16: max(rate(bfloat16), rate(bfloat16)))
    rounds(lambda: rate(faster))


if __name__ == "__main__":
    {"features": features, "tag": tag, "video": video, "step": step}[sys.argv[1]](*sys.argv[2:])
