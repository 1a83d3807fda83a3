import pytest

from helpers import write_picture
from tchnet.datasets import CrowdDataset


@pytest.fixture
def read(tmp_path):
    write_picture(tmp_path / "a.jpg")
    write_picture(tmp_path / "é.jpg")

    def labels(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return [label if isinstance(label, float) else label.tolist() for _, label in CrowdDataset(tmp_path)]

    return labels


@pytest.mark.parametrize(
    "text",
    [
        "image,x,y\na.jpg,1234.5,2\né.jpg,,\na.jpg,3,4.25\n",
        "\ufeffImage;X;Y\r\na.jpg;1234,5;2\r\na.jpg;3;4,25\r\né.jpg;;\r\n",
        "Heads, March;;\n;;\n IMAGE ; x ; y \n\nA.JPG;1.234,5;2\n;;\na.jpg;3;4,25\né.jpg\n",
        'sep=,\nnote,y,x,image,\n"a, b",2,"1,234.5",a.jpg,\n,4.25,3,a.jpg\n,,,é.jpg',
        'image,x,y\ra.jpg,"1234,5",2\ra.jpg,3,"4,25"\re\u0301.jpg,,\r',
        "image\tx\ty\na\t1\u00a0234,500\t2\nimage\tx\ty\na.jpg\t3\t4,250\né.jpg\t\t\n",
    ],
)
def test_saved_forms_read_as_the_clean_one(read, text):
    assert read(text) == [[[1234.5, 2], [3, 4.25]], []]


def test_counts(read):
    assert read("image;count\na.jpg;1 200\né.jpg;0") == [1200, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,x,y\na.jpg,1,5,2,5\né.jpg,,", "line 2 has more cells"),
        ('image,count\na.jpg,"1,200"\né.jpg,0', "line 2: 1,200 could be"),
        ("image;count\na.jpg;1.200\né.jpg;0", "line 2: 1.200 could be"),
        ("image;x;y\na.jpg;1.5;2,5\né.jpg;;", "line 2: '2,5' is not a number"),
        ("image,x,y\na.jpg,1,\né.jpg,,", "line 2: '' is not a number"),
        ("image,x,y\na.jpg,nan,1\né.jpg,,", "not a number"),
        ("image,x,y\na.jpg,1,1\n,2,2\né.jpg,,", "line 3 names no image"),
        ("image,count\na.jpg,-1\né.jpg,0", "negative"),
        ("image,count\na.jpg,1\na.jpg,2\né.jpg,0", "labelled twice"),
        ("file,left,top\na.jpg,1,2", "header image,x,y"),
    ],
)
def test_ambiguous_files_are_refused_with_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(ValueError, match=r"labels\.csv: not UTF-8"):
        read("image,count\né.jpg,1", "cp1252")
