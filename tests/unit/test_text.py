import io

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from gpurig.doctor.logs.text import pieces
from gpurig.text import decode

SHORT = ["six", "*.pt\n", "\u2018a\u2019\n", "*.csv\nM\u00fcller\n\n", "a\u00a0b\n", "\u00e9\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_files_are_read_in_each_encoding(encoding):
    assert [decode(text.encode(encoding)) for text in SHORT] == SHORT


@seed(15)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff")))
def test_utf_8_is_never_taken_for_another_encoding(text):
    assert decode(text.encode()) == text


@seed(15)
@given(st.binary())
def test_bytes_in_a_comment_do_not_spoil_the_other_lines(comment):
    assert decode(b"six\n# " + comment + b"\nnumpy").endswith("\nnumpy")


def test_line_endings_and_marks_are_not_text():
    assert decode(b"\xef\xbb\xbfa\r\nb\rc\r\r\nd\n\x1a") == "a\nb\nc\nd\n"
    assert decode(b"") == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_a_short_coloured_log_is_read(encoding):
    log = "\x1b[31mERROR\x1b[0m: CUDA error 35 in caf\u00e9\r\n\n".encode(encoding)
    [piece] = pieces(io.BytesIO(log), "log")
    assert piece.words == b"error: cuda error 35 in caf"
