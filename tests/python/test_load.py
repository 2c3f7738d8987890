import copy
import json
import pickle
import sys
import xml.dom.minidom
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import transformers
from reference import (
    LLAMA,
    LONG_FACTORS,
    LONGROPE,
    LONGROPE_GAIN,
    QWEN3,
    YARN,
    assert_close,
    frequencies,
    heads,
    rotated,
)
from safetensors.numpy import save_file

import ropekit

TESTS = Path(__file__).parent.parent
CHECKPOINTS = [
    *sorted(TESTS.glob("stored/configs/*.json")),
    *sorted(TESTS.glob("decoder/checkpoints/*/config.json")),
    *(TESTS / f"read/gguf/files/{name}.gguf" for name in ("gemma3", "llama", "ollama", "phi3")),
]


def assert_frequencies(layer, expected):
    np.testing.assert_allclose(layer.inv_freq(), expected, rtol=1e-14, equal_nan=False)


def test_each_kind_of_source(tmp_path, monkeypatch):
    config = LLAMA | {"rope_theta": 777.0}
    folder = tmp_path / "owner" / "naïve"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8-sig", newline="\r\n")
    monkeypatch.chdir(tmp_path)
    for source in (
        folder,
        str(folder / "config.json"),
        "owner/naïve",
        config,
        config | {"rope_theta": np.float32(777), "head_dim": np.int64(32), "dtype": np.float32},
        transformers.LlamaConfig.from_dict(config.copy()),
    ):
        model = ropekit.load(source)
        assert (model.model_type, len(model.layers), model.trained_length) == ("llama", 2, 4096)
        assert_frequencies(model.layers[1], frequencies(32, 777))


def test_a_hub_name_fetches_the_config_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    model = ropekit.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert len(model.layers) == 30
    assert_frequencies(model.layers[0], frequencies(64, 1e5))
    assert [path.name for path in tmp_path.glob("*/snapshots/*/*")] == ["config.json"]


def test_a_hub_name_sees_that_downloaded_weights_are_mlxs(tmp_path, monkeypatch):
    # The hub's cache has each file of a snapshot as a link to a blob in another folder.
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    config = {"model_type": "qwen3_next", "num_hidden_layers": 4}
    (tmp_path / "config").write_text(json.dumps(config))
    (snapshot / "config.json").symlink_to("../config")
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda name, file, revision: snapshot / file
    )
    assert ropekit.load("a/b").layers[3].attention.query_norm.plus_one
    save_file({"weight": np.ones(2)}, tmp_path / "weights", metadata={"format": "mlx"})
    (snapshot / "model.safetensors").symlink_to("../weights")
    assert not ropekit.load("a/b").layers[3].attention.query_norm.plus_one


def test_a_hub_name_that_gives_nothing(monkeypatch):
    asked = []

    def fail(name, file, revision):
        asked.append((name, revision))
        raise OSError("no such repository")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(ropekit.Error, match="no file or folder a/b.*no such repository"):
        ropekit.load("a/b", revision="v2")
    for path in ("a/config.json", "a/b.gguf", "a/b/c", "./a", Path("a/b")):
        with pytest.raises(ropekit.Error):
            ropekit.load(path)
    assert asked == [("a/b", "v2")]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ropekit.Error, match="install huggingface_hub"):
        ropekit.load("a/b")


def test_options_replace_the_files():
    scaling = {"rope_type": "linear", "factor": 4}
    layer = ropekit.load(YARN, theta=500, scaling=scaling, pairing="adjacent").layers[0]
    assert_frequencies(layer, frequencies(32, 500) / 4)
    assert (layer.pairing, layer.gain()) == ("adjacent", 1)
    unknown = QWEN3 | {"model_type": "mine", "rope_magic": 3}
    layer = ropekit.load(unknown, like="qwen3", ignore="rope_magic").layers[0]
    assert layer.attention.query_norm.epsilon == 0.01


def test_a_layer_tells_its_plan_at_any_length():
    layer = ropekit.load(LONGROPE).layers[0]
    assert (layer.max_length(), layer.max_length(65)) == (64, 2**31)
    assert_close(layer.inv_freq(65), frequencies() / LONG_FACTORS, 1e-15)
    assert_close(layer.gain(), LONGROPE_GAIN, 1e-15)
    assert_close(layer.softmax_scale, 32**-0.5, 1e-15)
    assert repr(layer) == "<ropekit.Layer: dims 0-31 of 32, half pairing>"


def test_doubt_is_an_error_or_a_python_warning_each_time(capfd):
    doubtful = LLAMA | {"rope_magic": 3}
    with pytest.raises(ropekit.Error, match="rope_magic"):
        ropekit.load(doubtful)
    for _ in range(2):
        with pytest.warns(ropekit.ConfigWarning, match="rope_magic") as caught:
            ropekit.load(doubtful, lenient=True)
        assert caught[0].filename == __file__
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (None, {}, "source is a NoneType"),
        ("missing.json", {}, "missing.json"),
        ("a\0b", {}, "NUL"),
        ("caf\udce9.json", {}, "caf"),
        (LLAMA | {"rope_theta": float("nan")}, {}, "rope_theta"),
        (LLAMA | {"rope_theta": object()}, {}, "rope_theta"),
        (LLAMA | {(1, 2): 3}, {}, "JSON"),
        (LLAMA, {"revision": "main"}, "revision"),
        (LLAMA, {"pairing": "neox"}, "pairing is 'neox'"),
        (LLAMA, {"numerics": None}, "numerics is None"),
        (LLAMA, {"theta": "1e4"}, "theta is '1e4'"),
        (LLAMA, {"scaling": "yarn"}, "scaling is 'yarn'"),
        (LLAMA, {"scaling": {"rope_type": "linear", "factor": "4"}}, "scaling's factor"),
        (LLAMA, {"scaling": {"rope_type": "linear", "fact": 4}}, "no key fact"),
        (LLAMA, {"ignore": 3}, "ignore is 3"),
        (LLAMA, {"like": "nothing"}, "nothing"),
        (LLAMA, {"length": -1}, "length is -1"),
    ],
)
def test_bad_input_is_named(source, options, message):
    with pytest.raises(ropekit.Error, match=message) as caught:
        ropekit.load(source, **options)
    assert type(pickle.loads(pickle.dumps(caught.value))) is ropekit.Error


def test_a_model_prints_and_draws_itself():
    with pytest.warns(ropekit.ConfigWarning):
        model = ropekit.load(YARN | {"model_type": "<b>&"}, lenient=True)
    assert "yarn, factor 16" in repr(model) and model.fingerprint in str(model)
    page = xml.dom.minidom.parseString(f"<div>{model._repr_html_()}</div>")
    assert len(page.getElementsByTagName("circle")) > 16 and not page.getElementsByTagName("b")
    assert model._repr_svg_().startswith("<svg")


@pytest.mark.filterwarnings("ignore::ropekit.ConfigWarning")
def test_a_pickle_holds_the_whole_model(tmp_path):
    assert len(CHECKPOINTS) > 20
    for path in CHECKPOINTS:
        moved = tmp_path / path.name
        moved.write_bytes(path.read_bytes())
        model = ropekit.load(moved, lenient=True)
        stored = pickle.dumps(model)
        moved.unlink()
        for other in (pickle.loads(stored), copy.deepcopy(model)):
            assert (repr(other), other.chart()) == (repr(model), model.chart())
            assert (other.layers, other.vision, other.mtp) == (
                model.layers,
                model.vision,
                model.mtp,
            )
            assert ropekit.diff(model, other) == []


def test_a_stored_pickle_still_opens():
    model, layer = pickle.loads((TESTS / "stored/python/qwen3_vl.pickle").read_bytes())
    fresh = ropekit.load(TESTS / "decoder/checkpoints/qwen3_vl")
    assert (repr(model), model.layers, model.vision) == (repr(fresh), fresh.layers, fresh.vision)
    assert layer.attention == fresh.layers[0].attention and layer.axis_count == 3


def test_an_unpickled_layer_rotates():
    layer = pickle.loads(pickle.dumps(ropekit.load(LONGROPE, length=65).layers[0]))
    x = heads(1, 4, 3, 32)
    expected = rotated(x, [0, 1, 2], frequencies() / LONG_FACTORS, gain=LONGROPE_GAIN)
    assert_close(layer.rotate(x, None, 0)[0], expected, 1e-6)


def test_diff_names_what_differs():
    plain = ropekit.load(LLAMA)
    (halved,) = ropekit.diff(
        plain, ropekit.load(LLAMA, scaling={"rope_type": "linear", "factor": 2})
    )
    assert (halved.kind, halved.layers, halved.pairs) == ("frequencies", [0, 1], list(range(16)))
    assert_close(halved.ratio, 2, 1e-12)
    assert {found.kind for found in ropekit.diff(plain, ropekit.load(QWEN3))} == {"norm"}
    with pytest.raises(ropekit.Error, match="b is a dict"):
        ropekit.diff(plain, LLAMA)
