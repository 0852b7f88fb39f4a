import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
from pathlib import Path

import pytest
from xopen import xopen

from hearank.core.errors import InputError
from hearank.sources.inputs import read_files, read_whole

TEXT = b"".join(b"line %d\n" % number for number in range(200))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def zstd(content):
    out = io.BytesIO()
    with xopen(out, "wb", format="zst", threads=0) as file:
        file.write(content)
    return out.getvalue()


PACKED = {
    "gzip": gzip.compress(TEXT),
    "bzip2 -1": bz2.compress(TEXT, 1),
    "bzip2 -9": bz2.compress(TEXT, 9),
    "xz": lzma.compress(TEXT),
    "zstd": zstd(TEXT),
    "zip": zipped({"logs/": b"", "logs/kern.log": TEXT, "__MACOSX/logs/._kern.log": b"\0"}),
    "gzip in a zip": zipped({"kern.log.gz": gzip.compress(TEXT)}),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="file"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("way", [*PACKED, "plain"])
@pytest.mark.parametrize("name", ["kern.log", "kern.log.gz", "kern.zip"])
def test_the_content_tells_how_it_is_packed(save, way, name):
    assert read_whole(save(PACKED.get(way, TEXT), name)) == TEXT


@pytest.mark.parametrize("way", [*PACKED, "plain"])
def test_from_a_pipe(monkeypatch, way):
    reading_end, writing_end = os.pipe()
    os.write(writing_end, PACKED.get(way, TEXT))
    os.close(writing_end)
    with os.fdopen(reading_end) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert read_whole(Path("-")) == TEXT


@pytest.mark.parametrize("way", PACKED)
def test_damage_is_an_error(save, way):
    packed = PACKED[way]
    middle = packed.index(b"kern.log") + 40 if "zip" in way.split() else len(packed) // 2
    for damaged in (packed[:middle], packed[:middle] + bytes(20) + packed[middle + 20 :]):
        with pytest.raises(InputError, match="Copy it again"):
            read_whole(save(damaged))


def test_a_zip_gives_each_of_its_files(save):
    path = save(zipped({"a.log": b"a", "b.log.gz": gzip.compress(b"b")}))
    files = [(name, b"".join(blocks)) for name, blocks in read_files(path)]
    assert files == [(f"{path}/a.log", b"a"), (f"{path}/b.log.gz", b"b")]
    with pytest.raises(InputError, match="or several"):
        read_whole(path)


def test_a_zip_that_cannot_be_unpacked_in_bounded_memory_is_refused(save):
    with pytest.raises(InputError, match="Unzip it first"):
        read_whole(save(zipped({"a": TEXT}, zipfile.ZIP_BZIP2)))


def test_the_files_of_a_zip_share_one_limit(save):
    path = save(zipped(dict.fromkeys("abcdefgh", gzip.compress(bytes(2**24)))))
    with pytest.raises(InputError, match="unpacks to over 500 times"):
        sum(len(block) for _, blocks in read_files(path) for block in blocks)
