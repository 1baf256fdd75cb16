import io
import re
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure
from PIL import Image

from qsweep.analysis.output import check_output, write_output

FORMATS = ["html", "svg", "png", "pdf", "gif", "onnx"]


def content(form, size=1):
    out = io.BytesIO()
    if form == "gif":
        first, second = (Image.new("L", (size, size), shade) for shade in (0, 255))
        first.save(out, "GIF", save_all=True, append_images=[second])
    elif form in ("html", "onnx"):
        return b"<p>%d</p>" % size
    else:
        Figure((size, size)).savefig(out, format=form)
    return out.getvalue()


@pytest.mark.parametrize("form", FORMATS)
def test_only_what_qsweep_wrote_and_nobody_edited_is_replaced(tmp_path, form):
    file = tmp_path / "new" / f"out.{form.upper()}"
    write_output(file, content(form))
    first = file.read_bytes()
    write_output(file, content(form, 2))
    assert file.read_bytes() != first
    for theirs in (content(form), b"x", first[:4] + b"edit" + first[4:], first + b"a note"):
        file.write_bytes(theirs)
        with pytest.raises(FileExistsError, match="--out"):
            write_output(file, content(form, 2))
        assert file.read_bytes() == theirs


def test_marked_files_are_still_of_their_formats(tmp_path):
    for form in FORMATS:
        write_output(tmp_path / f"a.{form}", content(form))
    with Image.open(tmp_path / "a.png") as png, Image.open(tmp_path / "a.gif") as gif:
        assert png.text["Comment"].startswith("Made with qsweep")
        assert gif.n_frames == 2
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert pdf[int(re.search(rb"\nstartxref\n(\d+)\n%%EOF\n$", pdf)[1]) :].startswith(b"xref")


@pytest.mark.parametrize("old", ["", "<main></main>\n<footer>Made with qsweep 0.1.0.</footer>\n</body>\n</html>"])
def test_an_empty_file_and_a_report_without_a_checksum_are_replaced(tmp_path, old):
    (file := tmp_path / "r.html").write_text(old)
    write_output(file, b"new")
    assert file.read_text().startswith("new")


def test_a_folder_is_refused(tmp_path):
    (folder := tmp_path / "a.gif").mkdir()
    with pytest.raises(FileExistsError):
        check_output(folder)
