"""The PyTorch side of `weights_match.py`; it runs in the peers' environment (benchmarks/requirements.txt).

python benchmarks/source_models.py PIXELS.npy OUTPUT.npz
"""

import sys

import numpy as np
import timm
import torch
import transformers


def main(pixels_path: str, output_path: str) -> None:
    pixels = torch.from_numpy(np.load(pixels_path)).permute(0, 3, 1, 2) / 255
    mean, std = (
        torch.tensor(values)[:, None, None] for values in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    )
    images, outputs = (pixels - mean) / std, {}
    with torch.inference_mode():
        for name in ("resnet18", "resnet34", "resnet50"):
            outputs[f"{name} vector"] = timm.create_model(
                f"{name}.a1_in1k", pretrained=True, num_classes=0
            ).eval()(images)
        tokens = (
            transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()(images).last_hidden_state
        )
        outputs["dinov2_small vector"] = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
        outputs["dinov2_small patches"] = (
            tokens[:, 1:].reshape(-1, 8, 2, 8, 2, 384).mean(dim=(2, 4)).flatten(1, 2)
        )
    np.savez(output_path, **{name: value.numpy() for name, value in outputs.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
