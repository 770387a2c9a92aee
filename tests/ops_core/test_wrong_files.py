"""What is given in place of a model is named, with the next step."""

import gzip
import io
import pickle
import zipfile

import pytest
from support.model_files import MODELS, field

import tensorplug as tp


def zipped(name):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, "{}")
    return stream.getvalue()


WRONG = {
    "HDF5.*model.export": b"\x89HDF\r\n\x1a\n" + bytes(100),
    r"\.keras archive.*model.export": zipped("metadata.json"),
    "zip archive.*Unpack": zipped("saved_model.pb"),
    "compressed.*Unpack": gzip.compress(b"anything"),
    "TFLite.*LiteRT": b"\x1c\0\0\0TFL3" + bytes(100),
    "ONNX": field(1, 8) + field(2, b"tf2onnx") + field(7, b""),
    "pickle": pickle.dumps({}),
    "layers model.*tensorflowjs_converter": b'{"modelTopology": {"model_config": {}}}',
    "JSON, but not": b'{"name": "a package"}',
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "HTML.*raw file": b"\n" * 20 + b"<!DOCTYPE html>\n<html></html>",
    "checkpoint": b'model_checkpoint_path: "model.ckpt"\n',
    "empty": b"",
    "not a GraphDef": b"Some notes.\n",
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_kind_of_file_is_named_whatever_it_is_called(tmp_path, message):
    (tmp_path / "model.pb").write_bytes(WRONG[message])
    with pytest.raises(tp.Error, match=f"model.pb is .*{message}"):
        tp.load(tmp_path / "model.pb")


@pytest.mark.parametrize(
    "name",
    ["tf2/variables", "checkpoint/model.ckpt.index", "checkpoint/model.ckpt.data-00000-of-00001"],
)
def test_a_checkpoint_alone_is_named(name):
    with pytest.raises(tp.Error, match="a checkpoint, which has weights and no graph"):
        tp.load(MODELS / name)


def test_a_folder_is_answered_with_the_models_inside_it(tmp_path):
    with pytest.raises(tp.Error, match=r"inside it: frozen\.pb, tf1, tf2"):
        tp.load(MODELS)
    with pytest.raises(tp.Error, match="holds nothing"):
        tp.load(tmp_path)


def test_a_graph_whose_weights_early_tfjs_took_out_is_not_run_on_zeros(tmp_path):
    (tmp_path / "tensorflowjs_model.pb").write_bytes((MODELS / "frozen.pb").read_bytes())
    with pytest.raises(tp.Error, match="pb2json"):
        tp.load(tmp_path / "tensorflowjs_model.pb")
