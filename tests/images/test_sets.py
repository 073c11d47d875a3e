import io
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from recsys_meta.errors import UserError
from recsys_meta.images import reading, sets
from recsys_meta.images.reading import decode
from recsys_meta.images.sets import load_classes, load_sets, split_classes

GREYS = np.kron([[0, 85], [170, 255]], np.ones((8, 8))).astype(np.uint8)


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def contents(classes):
    return [(each.name, each.digest) for each in classes]


@pytest.fixture
def folder(draw_set, tmp_path):
    return draw_set(tmp_path / "pets", classes=3, images=2)


def test_a_link_back_up_adds_no_classes(folder):
    expected = contents(load_classes(folder, 16, True))
    (folder / expected[0][0] / "up").symlink_to(folder)
    assert contents(load_classes(folder, 16, True)) == expected


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *((mode, "PNG") for mode in ("L", "LA", "P", "RGB", "RGBA")),
        *(("RGB", kind) for kind in ("JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM")),
        ("CMYK", "JPEG"),
    ],
)
def test_every_form_of_a_picture_reads_alike(mode, kind, grey):
    pixels = decode(saved(Image.fromarray(GREYS).convert(mode), kind, quality=100), 16, grey)
    assert pixels.shape == (1 if grey else 3, 16, 16) and pixels.dtype == np.uint8
    assert np.abs(pixels.astype(int) - GREYS).max() <= 3


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled(kind):
    assert (decode(saved(Image.fromarray(GREYS.astype(np.uint16) * 257), kind), 16, False) == GREYS).all()


def test_transparency_shows_white():
    ink_on_nothing = Image.fromarray(np.dstack([np.zeros((16, 16, 3), np.uint8), 255 - GREYS]))
    assert (decode(saved(ink_on_nothing), 16, False) == GREYS).all()
    keyed = saved(Image.fromarray(GREYS).convert("P"), transparency=0)
    assert (decode(keyed, 16, True) == np.where(GREYS, GREYS, 255)).all()


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_rotated_photo_is_set_upright(orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(np.rot90(np.kron(GREYS, np.ones((10, 20), np.uint8)), turns))
    corners = decode(saved(stored, "JPEG", exif=exif), 16, True)[0, 3::9, 3::9]
    assert np.abs(corners.astype(int) - GREYS[3::9, 3::9]).max() <= 3


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_archive_reads_as_its_folder(folder, tmp_path, kind, wrapped):
    expected = contents(load_classes(folder, 16, False))
    for clutter in (".DS_Store", "notes.txt", "class0/Thumbs.db", "class0/._0.png", "__MACOSX/class0/0.png"):
        (folder / clutter).parent.mkdir(parents=True, exist_ok=True)
        (folder / clutter).write_text("no image")
    root = (tmp_path, "pets") if wrapped else (folder,)
    archive = tmp_path / shutil.make_archive(tmp_path / "pets", kind, *root)
    assert contents(load_sets([archive], 16, False)["pets"]) == expected
    assert contents(load_classes(folder, 16, False)) == expected


def test_nested_classes_stay_apart_and_published_splits_are_merged(draw_set, tmp_path):
    for place in ("train/greek", "train/latin", "test/latin"):
        draw_set(tmp_path / place, classes=1, images=2)
    found = {each.name: len(each.pixels) for each in load_classes(tmp_path, 16, True)}
    assert found == {"greek/class0": 2, "latin/class0": 4}


def test_frames_of_a_track_are_known_by_name(folder):
    for name in ("00007_00001", "00007_00002", "00008_00001"):
        shutil.copy(folder / "class0/0.png", folder / f"class0/{name}.png")
    tracks = load_classes(folder, 16, True)[0].tracks
    assert sorted(np.bincount(tracks)) == [1, 1, 1, 2]


@pytest.mark.parametrize(("name", "length"), [("cut.png", 200), ("empty.JPG", 0), ("phone.heic", 5)])
def test_a_broken_file_is_named_and_nothing_is_cached(folder, tmp_path, name, length):
    (folder / "class1" / name).write_bytes((folder / "class0/0.png").read_bytes()[:length])
    archive = tmp_path / shutil.make_archive(tmp_path / "pets", "zip", folder)
    for source in (folder, archive):
        with pytest.raises(UserError, match=f"class1/{name} cannot be read"):
            load_classes(source, 16, False, tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_a_cut_archive_is_refused(folder, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "pets", kind, folder)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2 + 100])
    with pytest.raises(UserError, match=archive.name):
        load_classes(archive, 16, False)


def test_other_mistakes_are_explained(folder, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    for source, message in [
        (tmp_path / "absent", "does not exist"),
        (tmp_path / "empty", "holds no images"),
        (folder / "class0", "not in a class's folder"),
    ]:
        with pytest.raises(UserError, match=message):
            load_classes(source, 16, False, tmp_path / "cache")
    with pytest.raises(UserError, match="different names"):
        load_sets([folder, folder], 16, False)
    monkeypatch.setattr(reading, "LARGEST_FILE", 10)
    with pytest.raises(UserError, match="shrink or remove"):
        load_classes(folder, 16, False)


def test_the_cache_serves_until_the_source_or_itself_changes(folder, tmp_path, monkeypatch):
    decoded, cache = [], tmp_path / "cache"
    monkeypatch.setattr(sets, "read_images", lambda *given: decoded.append(1) or reading.read_images(*given))
    first = contents(load_classes(folder, 16, False, cache))
    assert contents(load_classes(folder, 16, False, cache)) == first and len(decoded) == 1
    next(cache.glob("*/pixels.npy")).write_bytes(b"damaged")
    assert contents(load_classes(folder, 16, False, cache)) == first and len(decoded) == 2
    shutil.copy(folder / "class1/0.png", folder / "class0/0.png")
    assert contents(load_classes(folder, 16, False, cache)) != first


def test_the_split_is_by_class(sources):
    loaded = load_sets(sources, 16, True)
    parts = [{each.name for each in part["tiles"]} for part in split_classes(loaded, (60, 5, 35), 3)]
    assert [len(part) for part in parts] == [7, 3, 5] and len(set.union(*parts)) == 15
    with pytest.raises(UserError, match=r"tiles has 15 classes.* need 18"):
        split_classes(loaded, (64, 16, 20), 6)
