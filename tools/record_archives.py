"""Has NumPy, zipfile, safetensors and huggingface_hub write the files that the tests of .npz files, shards and
checksums read.

    python3 tools/record_archives.py tests/recorded_files
"""

import io
import json
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Any
from unittest.mock import patch

import huggingface_hub
import ml_dtypes
import numpy as np
import safetensors.numpy


class Pipe(io.BytesIO):
    """Since it cannot seek, zipfile puts each member's sizes after its data."""

    def seek(self, *_: Any) -> int:
        raise OSError


def record_npz(folder: Path) -> None:
    arrays = {"empty": np.zeros((0, 2), "int32"), "layer/w": np.arange(6, dtype="float32").reshape(2, 3),
              "é": np.float64(2.5)}
    np.savez(folder / "stored.npz", **arrays)
    np.savez_compressed(folder / "deflated.npz", **arrays)
    with patch.object(zipfile, "ZIP64_LIMIT", 0):  # As if every size and offset were past 2 GB.
        np.savez_compressed(folder / "zip64.npz", **arrays)
    pipe = Pipe()
    np.savez_compressed(pipe, **arrays)
    (folder / "streamed.npz").write_bytes(pipe.getvalue())

    np.savez_compressed(folder / "mixed.npz", np.asfortranarray(arrays["layer/w"].astype(">f2")),
                        names=np.array(["cat", "dog"]))
    with zipfile.ZipFile(folder / "mixed.npz", "a") as archive:
        archive.comment = b"a comment"
        archive.writestr(zipfile.ZipInfo("folder/"), "")
        archive.writestr(zipfile.ZipInfo("notes.txt"), "some words")
        archive.writestr(zipfile.ZipInfo("bzip2.npy"), "", zipfile.ZIP_BZIP2)


def record_shards(folder: Path) -> None:
    tensors = {"0.weight": np.arange(6).reshape(3, 2).astype(ml_dtypes.bfloat16), "0.bias": np.ones(3, "float32"),
               "scales": np.ones(4, ml_dtypes.float8_e4m3fn), "1.weight": np.arange(3, dtype="float16").reshape(1, 3),
               "1.bias": np.full(1, 0.5, "float32")}
    split = huggingface_hub.split_state_dict_into_shards_factory(
        tensors, get_storage_size=lambda x: x.nbytes, filename_pattern="model{suffix}.safetensors", max_shard_size=24)
    folder.mkdir(exist_ok=True)
    for file, names in split.filename_to_tensors.items():
        safetensors.numpy.save_file({name: tensors[name] for name in names}, folder / file, {"format": "pt"})
    index = {"metadata": split.metadata, "weight_map": split.tensor_to_filename}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")


def record_checksum(folder: Path) -> None:
    """A checkpoint whose checksum follows docs/files.md."""
    tensors = {"model/w": np.arange(6, dtype="float32").reshape(2, 3), "step": np.array(7)}
    metadata = {"kroton.checkpoint": "1", "note": "naïve"}
    texts = [text for entry in sorted(metadata.items()) for text in entry]
    texts += ["model/w", "F32", "2,3", "step", "I64", ""]
    header = b"".join(b"%d:%s" % (len(text.encode()), text.encode()) for text in texts)
    parts = [header] + [tensors[name].tobytes() for name in sorted(tensors)]
    metadata["kroton.checksum"] = "kroton-crc32:" + "".join(f"{zlib.crc32(part):08x}" for part in parts)
    safetensors.numpy.save_file(tensors, folder / "checksummed.safetensors", metadata)


if __name__ == "__main__":
    record_npz(Path(sys.argv[1]))
    record_shards(Path(sys.argv[1]) / "sharded")
    record_checksum(Path(sys.argv[1]))
