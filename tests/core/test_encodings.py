import pytest

from hearank.core.encodings import decode
from hearank.core.errors import InputError
from tests.support.diagnostics import codes

WESTERN = [
    "host\né\n",
    "host\néa\n",
    "Größe;host\n5 €;a\n",
    "host,detail\na,“Café” at 80 °C\n",
    "host,detail,notes\n" + "a,ÉÈÀ,©®™\n" * 400,
]


@pytest.mark.parametrize("text", [*WESTERN, "host\na\n", "host,故障\n\x1b[31ma\x1b[0m,🔥\n"], ids=range(7))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_is_read_without_a_word(text, encoding, caplog):
    assert decode(text.encode(encoding), "t") == text
    assert not caplog.text


@pytest.mark.parametrize("text", WESTERN, ids=range(5))
def test_windows_1252_is_read_with_a_warning(text, caplog):
    assert decode(text.encode("cp1252"), "t") == text
    assert "import.not-utf8" in codes(caplog)


def test_another_code_page_spoils_only_its_own_letters_unless_it_is_named():
    content = "host,detail\na,故障、交換\n".encode("shift_jis")
    assert decode(content, "t").startswith("host,detail\na,")
    assert decode(content, "t", "shift_jis").endswith("故障、交換\n")


def test_what_a_file_says_of_its_encoding_is_only_text():
    assert decode("detail\ncharset=cp1252 é".encode(), "t").endswith(" é")


def test_a_named_encoding_is_not_second_guessed():
    with pytest.raises(InputError, match="t cannot be read as text"):
        decode("é".encode("cp1252"), "t", "utf-8")
