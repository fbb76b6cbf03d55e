"""Lesson 07's results, from the notebook's own cells."""

import http.server
import re
import sys
import threading

import huggingface_hub
import keras
import matplotlib
import nbformat
import numpy as np
import pytest
from matplotlib import cbook, pyplot
from PIL import ExifTags, Image

from tapekit import assets
from tapekit.course.units.grad_cam import pretrained, shapes

PORTRAIT = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


def run_cells(*markers, photo=None):
    """The names left by the set-up cell and by the one cell that holds each marker."""
    notebook = nbformat.read(assets.folder("lessons") / "07-grad-cam.ipynb", 4)
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    names = {"__name__": "__main__"}
    for marker in ("%load_ext", *markers):
        [source] = [source for source in sources if marker in source]
        if photo:
            source = source.replace("PHOTO = None", f"PHOTO = {str(photo)!r}")
        exec(re.sub(r"(?m)^%.*", "", source), names)
    return names


@pytest.fixture(autouse=True)
def _no_windows(monkeypatch):
    matplotlib.use("agg")
    monkeypatch.setattr(pyplot, "show", lambda: None)
    yield
    pyplot.close("all")


@pytest.mark.slow
def test_the_peak_falls_on_the_named_shape_only_after_training():
    names = run_cells("shapes.scenes(", "model.fit(", "def grad_cam(")
    fresh = shapes.scenes(300, seed=99, shapes=2)

    def share_of_pictures(model):
        """A picture counts only if each of its two shapes gets the peak when it is named."""
        heat = np.stack([names["grad_cam"](model, "conv3", fresh.images, index) for index in range(3)], axis=1)
        hottest = heat == heat.max(axis=(2, 3), keepdims=True)
        on_shape = ~(hottest & ~fresh.boxes).any(axis=(2, 3))
        return np.mean(on_shape.sum(axis=1) == 2)

    trained, random = map(share_of_pictures, (names["model"], keras.models.clone_model(names["model"])))
    print(f"trained {trained:.3f}, random weights {random:.3f}")
    assert trained >= 0.9
    assert random < 0.5


def test_each_shape_lies_in_its_own_box():
    scenes = shapes.scenes(50, seed=3, shapes=2)
    ink = scenes.images[..., 0] > 0.4
    assert (scenes.labels.sum(axis=1) == 2).all()
    assert scenes.boxes.sum(axis=1).max() == 1
    assert not (ink & ~scenes.boxes.any(axis=1)).any()
    assert ((ink[:, None] & scenes.boxes).any(axis=(2, 3)) == scenes.labels).all()


def test_a_heatmap_with_no_heat_points_nowhere():
    boxes = np.array([[[True, False]]] * 3)
    assert shapes.peak_in_box([[[2, 1]], [[1, 2]], [[0, 0]]], boxes).tolist() == [True, False, False]


def test_an_ordinary_run_fetches_nothing(monkeypatch):
    monkeypatch.setattr(pretrained, "resnet18", lambda: pytest.fail("the model was asked for"))
    run_cells("PHOTO = None")


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("colour.jpg", "RGB", (255, 0, 0), (1, 0, 0)),
        ("print.jpg", "CMYK", (255, 0, 0, 0), (0, 1, 1)),
        ("grey.jpg", "L", 51, (0.2, 0.2, 0.2)),
        ("deep-grey.png", "I;16", 13107, (0.2, 0.2, 0.2)),
        ("clear.png", "RGBA", (0, 0, 0, 0), (1, 1, 1)),
        ("misty.png", "LA", (0, 102), (0.6, 0.6, 0.6)),
    ],
)
def test_any_kind_of_photo_becomes_rgb(tmp_path, name, mode, colour, expected):
    Image.new(mode, (60, 30), colour).save(tmp_path / name)
    photo = pretrained.read_photo(tmp_path / name)
    assert (photo.shape, photo.dtype) == ((1, 224, 448, 3), np.float32)
    np.testing.assert_allclose(photo.mean(axis=(0, 1, 2)), expected, atol=0.02)


def test_a_photo_taken_sideways_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(PORTRAIT) as upright:
        upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "sideways.jpg", exif=exif, quality=95)
    assert np.abs(pretrained.read_photo(tmp_path / "sideways.jpg") - pretrained.read_photo(PORTRAIT)).mean() < 0.01


def test_a_panorama_stays_small(tmp_path):
    Image.new("RGB", (5000, 10)).save(tmp_path / "strip.png")
    assert pretrained.read_photo(tmp_path / "strip.png").shape == (1, 32, 672, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "There is no file"), (b"words", "not a JPEG or PNG"), (20_000, "cannot be read")],
    ids=["missing", "text", "cut short"],
)
def test_a_bad_photo_gets_a_plain_message(tmp_path, content, message):
    path = tmp_path / "photo.jpg"
    if content is not None:
        with open(PORTRAIT, "rb") as whole:
            path.write_bytes(whole.read(content) if isinstance(content, int) else content)
    with pytest.raises(pretrained.Unavailable, match=message):
        pretrained.read_photo(path)


@pytest.fixture
def refusing_hub(monkeypatch, tmp_path):
    """An empty cache, and a hub on loopback that turns every request down."""

    class Refuse(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(403)

        do_GET = do_HEAD

    download = huggingface_hub.hf_hub_download
    with http.server.HTTPServer(("127.0.0.1", 0), Refuse) as server:
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path, "token": False}
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *names: download(*names, **options))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield
        server.shutdown()


@pytest.mark.usefixtures("refusing_hub")
def test_a_model_that_cannot_be_fetched_gets_a_plain_message():
    with pytest.raises(pretrained.Unavailable, match=r"resnet18\.a1_in1k could not be fetched") as caught:
        run_cells("PHOTO = None", photo=PORTRAIT)
    assert caught.value._render_traceback_() == [str(caught.value)]


def test_a_damaged_download_is_named(monkeypatch, tmp_path):
    (tmp_path / "weights").write_bytes(b"half")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: tmp_path / "weights")
    with pytest.raises(pretrained.Unavailable, match=r"damaged\. Delete .*weights"):
        pretrained.resnet18()


@pytest.mark.parametrize("module", ["huggingface_hub", "safetensors"])
def test_a_missing_extra_says_what_to_install(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(pretrained.Unavailable, match=f"needs {module}.*pip install"):
        pretrained.resnet18()


@pytest.mark.slow
def test_the_pretrained_network_finds_the_tie(tmp_path):
    with Image.open(PORTRAIT) as portrait:
        # The portrait fills the left half, so heat in the middle would not pass.
        canvas = Image.new("RGBA", (1024, 512))
        canvas.paste(portrait, (0, -44))
    canvas.save(tmp_path / "photo.png")
    try:
        names = run_cells("def grad_cam(", "PHOTO = None", photo=tmp_path / "photo.png")
    except pretrained.Unavailable as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip(str(error))
    [heat] = [np.asarray(heat[0]) for title, heat in names["heatmaps"].items() if title.startswith("bow tie")]
    peak = np.array(np.unravel_index(heat.argmax(), heat.shape)) * canvas.height / len(heat)
    assert np.linalg.norm(peak - (380, 265)) < 60, "the tie is at row 380, column 265"

    logits = names["resnet"](pretrained.read_photo(PORTRAIT))[0]
    assert "military uniform" in [names["names"][index] for index in np.argsort(logits)[-3:]]
