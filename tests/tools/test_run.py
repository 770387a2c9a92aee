import csv
import json
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.building import Builder

import tensorplug as tp
from tensorplug import tools

TABLE = [[1.5, -2.0, 3.0], [4.0, 5.25, 6.0]]
PIXELS = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)


def read(model, name, content=None, **options):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tools.run(model, {"x": Path(name)}, options=tools.InputOptions(**options))["y"]


def test_run_gives_tensorflows_answer_from_file_to_file(cli, digits):
    path, images, answers = digits
    np.save("in.npy", images)
    cli("run", path, "--input", "in.npy", "--backend", "cpu", "--output", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), answers, atol=1e-5)


def test_run_takes_a_signature_and_its_keys(cli, models):
    Path("words.txt").write_text("two\nnine\nzero\n")
    words = ["--signature", "look_up", "-i", "words=words.txt", "--as", "lines", "--json"]
    assert json.loads(cli("run", models / "tf2", *words).stdout) == {"ids": [2, -1, 0]}


def test_inputs_come_from_one_archive_and_from_the_command_line(cli, save):
    b = Builder()
    b.Mul(b.Sub(b.feed("a"), b.feed("b")), b.feed("k=1"), name="file")
    np.savez("in.npz", b=[1.0, 2.0], a=[5.0, 8.0])
    cli("run", save(b), "-i", "in.npz", "-i", "k=1=.5", "-o", "OUT.NPZ")
    assert np.load("OUT.NPZ")["file"].tolist() == [2, 3]


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2,3\n4,5.25,6",
        "\ufeffa,b,c\r\n1.5,-2,3\r\n\r\n4,5.25,6\r\n,,\r\n",
        "sep=;\na;b;c\n1,5;-2;3\n4;5,25;6\n",
        "Readings of 2024\n\nx1\tx2\tx3\n1.5\t-2\t3\n4\t5.25\t6\n".encode("utf-16"),
        "größe,b,c\n1.5,-2,3,\n4,5.25,6,\n".encode("cp1252"),
        ",0,1,2\n0,1.5,-2,3\n1,4,5.25,6\n",
        "# from numpy\n1.5e0  -2 3\n 4 5.25 6\n",
        '"1,5","-2","3"\r"4","5,25","6"\r',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(echo, content):
    assert read(echo([None, 3]), "DATA.CSV", content).tolist() == TABLE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "1,2,3\n4,5\n", "line 2 has 2 values"),
        ("a.csv", "1,2,3\n4,,6\n", "line 2, column 2: the cell is empty"),
        ("a.csv", "1,two,3\n4,5,6\n", "'two' is not a number"),
        ("a.csv", "a,b,c\n#DIV/0!,2,3\n4,5,6\n", "'#DIV/0!' is not a number"),
        ("a.csv", "#N/A,n/a,n/a\n4,5,6\n", "'#N/A' is not a number"),
        ("a.csv", "1,234;2;3\n", "thousands separator"),
        ("a.csv", "0,1,2\n0.5,1,2\n", "--no-header"),
        ("a.csv", "1,2\n3,4\n5,6\n", r"shape \(3, 2\)"),
        ("a.json", "[[1,2,3],[4]]", "unequal lengths"),
        ("a.json", "[1,null,3]", "null, which is not a number"),
        ("a.json", '{"a": 1, "b": 2}', "nothing called 'x'"),
        ("a.npy", "1,2,3", "not written by numpy"),
        ("a.npy", b"\x93NUMPY\x01", "damaged"),
        ("a.bin", b"12345", "not a whole number of float32"),
        ("a.wav", b"RIFF", "not a WAV"),
        ("a.png", "<html>", "not a picture"),
        ("a.dat", "1,2,3", "--as"),
        ("a.csv", "", "empty"),
        ("missing.npy", None, "No such file"),
    ],
)
def test_a_bad_or_ambiguous_file_is_named_with_the_cause(echo, name, content, message):
    with pytest.raises(tp.Error, match=f"{name}: .*{message}"):
        read(echo([None, 3]), name, content)


def test_pickled_arrays_are_refused(echo):
    np.save("a.npy", np.array([{}], object))
    with pytest.raises(tp.Error, match="pickled"):
        read(echo(), "a.npy")


def test_rows_and_raw_bytes_are_folded_into_the_declared_shape(echo):
    model, expected = echo([None, 2, 2, 1]), np.arange(8).reshape(2, 2, 2, 1).tolist()
    assert read(model, "a.csv", "0,1,2,3\n4,5,6,7\n").tolist() == expected
    assert read(model, "a.bin", np.arange(8, dtype="<f4").tobytes()).tolist() == expected


def test_large_integers_stay_exact(echo):
    assert read(echo([None], "int64"), "a.csv", f"id\n{2**53 + 1}\n").tolist() == [2**53 + 1]


def test_a_string_input_gets_text_cleaned_and_other_files_untouched(echo):
    model = echo([None], "string")
    assert read(model, "a.TXT", "é\r\nb\r\n".encode("utf-16")).tolist() == ["é\nb".encode()]
    assert read(model, "a.jpg", b"\xff\r\n\0").tolist() == [b"\xff\r\n\0"]


@pytest.mark.parametrize("way", ["plain", "opaque alpha", "rotated"])
def test_a_picture_reads_the_same_however_it_was_saved(echo, way):
    picture, exif = Image.fromarray(PIXELS), Image.Exif()
    if way == "rotated":
        picture, exif[0x0112] = picture.transpose(Image.Transpose.ROTATE_90), 6
    picture.convert("RGBA" if way == "opaque alpha" else "RGB").save("A.PNG", exif=exif)
    got = read(echo([None, 4, 6, 3]), "A.PNG", scale=(-1, 1))
    np.testing.assert_allclose(got, PIXELS[None] / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize("grey", [PIXELS[..., 0], PIXELS[..., 0].astype(np.uint16) * 257])
def test_grey_fills_every_channel_wherever_the_channels_are(echo, grey):
    Image.fromarray(grey).save("a.png")
    got = read(echo([1, 3, None, None], "uint8"), "a.png")
    np.testing.assert_array_equal(got, np.broadcast_to(PIXELS[..., 0], (1, 3, 4, 6)))


def test_guesses_about_a_picture_are_announced(cli, echo):
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save("a.png")
    result = cli("run", echo([1, 2, 2, 3]), "-i", "a.png", "-o", "out.npy")
    assert all(word in result.stderr for word in ("white", "resized", "--scale"))
    assert np.load("out.npy").tolist() == np.full((1, 2, 2, 3), 255).tolist()


def test_a_picture_survives_the_round_trip(cli, echo):
    Image.fromarray(PIXELS).save("a.png")
    cli("run", echo(), "-i", "a.png", "--scale", "-1,1", "-o", "b.png")
    np.testing.assert_array_equal(np.asarray(Image.open("b.png")), PIXELS)


@pytest.mark.parametrize(
    ("width", "frames"), [(1, b"\x00\xc0"), (2, b"\x00\x80\x00\x40"), (3, b"\0\0\x80\0\0\x40")]
)
def test_sound_runs_from_minus_one_to_one(echo, width, frames):
    with wave.open("a.wav", "wb") as file:
        file.setparams((1, width, 8000, 0, "NONE", ""))
        file.writeframes(frames)
    assert read(echo([None, None, 1]), "a.wav").tolist() == [[[-1], [0.5]]]


def test_json_is_standard_even_with_nan_and_reads_back(cli, echo):
    cli("run", echo(), "-i", "x=[1, NaN, -Infinity]", "-o", "a.json")
    assert json.loads(Path("a.json").read_text()) == {"y": [1, "NaN", "-Infinity"]}
    np.testing.assert_array_equal(read("model.pb", "a.json"), [1, np.nan, -np.inf])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.txt", '\ufeffcat\r\n=1+1\r\n[red]"dog"\r\n\r\n'),
        ("l.txt", '0 cat\n1 =1+1\n2 [red]"dog"'),
        ("l.CSV", 'id;name\n2;"[red]""dog"""\n0;cat\n1;=1+1\n'),
        ("l.csv", 'name\tid\tnote\ncat\t0\tok\n=1+1\t1\tok\n[red]"dog"\t2\tok, too\n'),
        ("l.json", '{"1": "=1+1", "0": "cat", "2": "[red]\\"dog\\""}'),
    ],
)
def test_labels_stay_text_on_the_terminal_and_in_csv(cli, echo, name, content):
    Path(name).write_bytes(content.encode())
    words = ["-i", "[0.25, 0.5, 2]", "--top", 2, "--labels", name, "-o", "top.csv"]
    assert cli("run", echo(), *words).stdout.split()[1:] == '2 2 [red]"dog" 0.5 1 =1+1'.split()
    rows = list(csv.DictReader(Path("top.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == ['[red]"dog"', "'=1+1"]


def test_labels_that_are_one_short_are_refused(cli, echo):
    Path("l.txt").write_text("a\nb\n")
    result = cli("run", echo(), "-i", "[1,2,3]", "--labels", "l.txt", status=1)
    assert "2 labels for 3 classes" in result.stderr


def test_mistakes_are_explained_and_change_no_file(cli, echo):
    np.save("a.npy", [1.0])
    before = Path("a.npy").read_bytes()
    assert "--input x=FILE" in cli("run", echo([2]), status=1).stderr
    assert "no input 'z'" in cli("run", "model.pb", "-i", "z=a.npy", status=1).stderr
    assert "takes (2,)" in cli("run", "model.pb", "-i", "a.npy", status=1).stderr
    assert "another file" in cli("run", "model.pb", "-i", "a.npy", "-o", "a.npy", status=1).stderr
    cli("run", "model.pb", "--scale", "255", status=2)
    assert Path("a.npy").read_bytes() == before


def test_setup_runs_a_bare_graphs_initializer(cli, save):
    b = Builder()
    v = b.VariableV2(dtype="float32", shape=[])
    b.Assign(v, 3.0, name="init")
    b.Square(v, name="y")
    assert (
        cli("run", save(b), "--setup", "init", "--outputs", "y", "--json").stdout == '{"y": 9.0}\n'
    )
