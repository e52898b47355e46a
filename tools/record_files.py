"""Has NumPy, safetensors and PyTorch write the files that tests/io/tensor_files_test.cpp and checkpoint_test.cpp read.

    python3 tools/record_files.py tests/recorded_files

The tests also compare what Kroton writes with these, byte for byte.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn

Array = Any  # NumPy is not there when the types are checked.

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64"]
# Zeros, the ends of the subnormals and of the normal numbers, a third, and the infinities.
HALF_BITS = {
    torch.float16: [0x0000, 0x8000, 0x0001, 0x83FF, 0x0400, 0x7BFF, 0x3555, 0x7C00, 0xFC00],
    torch.bfloat16: [0x0000, 0x8000, 0x0001, 0x807F, 0x0080, 0x7F7F, 0x3EAB, 0x7F80, 0xFF80],
}


def sample(dtype: str) -> Array:
    """The test has this too."""
    return np.array([i % 5 * (i - 9) * 1_000_003 for i in range(24)]).reshape(2, 3, 4).astype(dtype)


def halves(dtype: Any) -> Array:
    return torch.from_numpy(np.array(HALF_BITS[dtype], "uint16")).view(dtype)


def record_npy(folder: Path) -> None:
    for dtype in DTYPES:
        np.save(folder / f"{dtype}.npy", sample(dtype))
    for dtype, major in [("int16", 1), ("float32", 2), ("uint64", 3)]:
        swapped = sample(dtype).astype(np.dtype(dtype).newbyteorder(">"))
        with open(folder / f"{dtype}_big_fortran.npy", "wb") as file:
            np.lib.format.write_array(file, np.asfortranarray(swapped), version=(major, 0))
    np.save(folder / "scalar.npy", np.float64(2.5))
    np.save(folder / "empty.npy", np.zeros(0, "int32"))
    np.save(folder / "float16_big.npy", halves(torch.float16).numpy().astype(">f2"))
    np.savez(folder / "archive.npz", x=np.zeros(1))


def record_safetensors(folder: Path) -> None:
    tensors = {dtype: sample(dtype) for dtype in DTYPES}
    tensors |= {"scalar": np.array(2.5), "empty": np.zeros((3, 0), "int32"), 'é\U0001F600 "\\/\n\x01': sample("int8")}
    safetensors.numpy.save_file(tensors, folder / "dtypes.safetensors", {"note": "naïve\t"})
    narrow = {"float16": halves(torch.float16), "bfloat16": halves(torch.bfloat16)}
    wide = {f"{name} widened": value.float() for name, value in narrow.items()}
    safetensors.torch.save_file(narrow | wide, folder / "halves.safetensors")


def classifier() -> Any:
    return nn.Sequential(nn.Conv2d(2, 3, (3, 2)), nn.BatchNorm2d(3), nn.ReLU(), nn.Dropout(0.5), nn.Flatten(),
                         nn.Linear(18, 4), nn.LayerNorm(4))


def record_classifier(folder: Path) -> dict[str, Array]:
    model, images = classifier(), torch.randn(3, 2, 4, 4)
    for parameter in model.parameters():
        parameter.normal_()
    model(images)  # This moves the running statistics.
    safetensors.torch.save_file(model.state_dict(), folder / "classifier.safetensors")

    # What Kroton must write for the same model, and the proof that PyTorch takes it.
    bare = folder / "classifier_bare.safetensors"
    safetensors.torch.save_file({name: x for name, x in model.state_dict().items() if x.is_floating_point()}, bare)
    copy = classifier()
    copy.load_state_dict(safetensors.torch.load_file(bare), strict=True)
    assert torch.equal(copy.eval()(images), model.eval()(images))
    return {"images": images, "classes": model(images)}


def record_language_model(folder: Path) -> dict[str, Array]:
    """Of the tied names, save_model keeps the first in the alphabet, which is not the first in the model."""
    model = nn.ModuleDict({"words": nn.Embedding(5, 3), "lstm": nn.LSTM(3, 2), "gru": nn.GRU(2, 3),
                           "head": nn.Linear(3, 5, bias=False)})
    model.head.weight = model.words.weight
    safetensors.torch.save_model(model, str(folder / "language_model.safetensors"))
    ids = torch.randint(5, (4, 2))
    return {"ids": ids, "logits": model.head(model.gru(model.lstm(model.words(ids))[0])[0])}


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    record_npy(folder)
    record_safetensors(folder)
    torch.manual_seed(1)
    with torch.no_grad():
        results = record_classifier(folder) | record_language_model(folder)
    safetensors.torch.save_file(results, folder / "results.safetensors")


if __name__ == "__main__":
    main()
