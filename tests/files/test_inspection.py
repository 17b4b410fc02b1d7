"""What a file is taken for, and the forms in which a model is shown it."""

import io
import struct
import zipfile
import zlib

import docx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from runs_app.files.inspection.job import inspect_file
from runs_app.registry.media import reads_images
from tests.support.files import audio, image, pdf

pytestmark = pytest.mark.once


def pictures_of(data):
    return [Image.open(io.BytesIO(each.data)) for each in inspect_file(data).pictures]


def archive(name, content):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip:
        zip.writestr(name, content)
    return data.getvalue()


def test_a_phones_photo_is_turned_upright_scaled_and_stripped_of_its_metadata():
    photo, exif = Image.new("RGB", (4032, 3024), "blue"), Image.Exif()
    photo.paste("red", (0, 0, 1000, 3024))
    exif[0x0112], exif[0x010F] = 6, "A phone maker"
    photo.save(data := io.BytesIO(), "JPEG", exif=exif)
    [shown] = pictures_of(data.getvalue())
    assert shown.size == (1176, 1568) and not shown.getexif()
    assert shown.getpixel((600, 50))[0] > 200 > shown.getpixel((600, 1500))[0]


def test_a_long_screenshot_is_sliced_and_keeps_its_width():
    screenshot = Image.new("RGB", (800, 9000), "white")
    screenshot.paste("red", (0, 8999, 800, 9000))
    screenshot.save(data := io.BytesIO(), "PNG")
    slices = pictures_of(data.getvalue())
    assert {each.width for each in slices} == {800} and len(slices) == 6
    assert sum(each.height for each in slices) > 9000 and slices[0].height <= 1568
    assert slices[-1].getpixel((0, slices[-1].height - 1)) == (255, 0, 0)


@pytest.mark.parametrize(
    ("format", "mode", "colour", "shown"),
    [
        ("PNG", "RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("PNG", "I;16", 0x8000, (128, 128, 128)),
        ("JPEG", "CMYK", (0, 0, 0, 0), (255, 255, 255)),
        ("GIF", "RGB", "red", (255, 0, 0)),
        ("BMP", "RGB", "red", (255, 0, 0)),
    ],
)
def test_odd_images_keep_their_colours(format, mode, colour, shown):
    [picture] = pictures_of(image(format=format, mode=mode, colour=colour))
    assert picture.format in ("PNG", "JPEG") and picture.getpixel((5, 5)) == shown


def test_a_bomb_is_refused_before_it_is_unpacked():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    png = image()[:12] + header + struct.pack(">I", zlib.crc32(header)) + image()[33:]
    assert "million pixels" in inspect_file(png).error
    packed = bytearray(archive("word/document.xml", "x"))
    struct.pack_into("<I", packed, packed.rindex(b"PK\1\2") + 24, 2**30)
    assert "unpacks to over" in inspect_file(bytes(packed)).error


def test_documents_are_known_by_their_content():
    (word := docx.Document()).add_paragraph("Clause one")
    word.save(data := io.BytesIO())
    assert "Clause one" in inspect_file(data.getvalue()).text
    assert inspect_file(b"<html><script>x()</script><p>Hello</p>").text == "Hello"
    assert inspect_file(b"<svg onload='x()'/>").media_type == "text/plain"
    assert inspect_file("Größe".encode("utf-16")).text == "Größe"
    assert inspect_file(audio()).media_type == "audio/wav"


def test_only_a_pdf_within_the_apis_limits_may_go_whole():
    assert inspect_file(pdf(pages=100)).pages == 100
    long = inspect_file(pdf(pages=101))
    assert long.pages == 0 and "42 EUR" in long.text
    scan = inspect_file(image(format="PDF"))
    assert (scan.pages, scan.text, scan.error) == (1, "", "")


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504), "older format or a password"),
        (b"MZ\x90\0\3\0", "not supported"),
        (archive("notes.txt", "x"), "not supported"),
        (b"\0\0\0\x18ftypheic", "HEIC"),
        (image((400, 400))[:200], "damaged"),
        (b"%PDF-1.4 nothing", "damaged"),
    ],
    ids=range(6),
)
def test_a_file_of_no_use_is_refused_with_the_reason(data, why):
    assert why in inspect_file(data).error


@settings(max_examples=60)
@given(st.sampled_from(["PNG", "JPEG", "GIF", "WEBP"]), st.integers(0, 120), st.binary(max_size=4))
def test_a_mangled_image_is_refused_or_becomes_pictures_that_open(format, at, junk):
    data = image(format=format)
    found = inspect_file(data[:at] + junk + data[at + len(junk) :])
    assert found.error or found.text or found.pictures
    for picture in found.pictures:
        (opened := Image.open(io.BytesIO(picture.data))).load()
        assert Image.MIME[opened.format] == picture.media_type and max(opened.size) <= 1568


def test_only_known_models_are_taken_to_see():
    seeing = ["claude-haiku-5-5", "anthropic/claude-opus-5-6", "gpt-5.6", "gemini-3-pro", "o3"]
    blind = ["llama", "deepseek-chat", "gpt-oss-120b", "o3-mini", "gpt-4o-audio-preview", "demo"]
    assert list(filter(reads_images, seeing + blind)) == seeing
