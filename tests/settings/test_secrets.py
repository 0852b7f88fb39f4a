import pytest
from pydantic import SecretStr

from hearank.core.errors import SettingsError
from hearank.settings.secrets import read_secret


def test_a_secret_comes_from_a_file_a_variable_or_the_setting(tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("hunter2\r\n", encoding="utf-8-sig")
    monkeypatch.setenv("SECRET", " hunter2 ")
    for place in (tmp_path / "secret", "SECRET", SecretStr("hunter2")):
        assert read_secret("key", place) == "hunter2"


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Cannot read"), ("\n", "holds nothing"), ("hunter2", "must hold digits"), ("hunter2" * 10**4, "the limit")],
    ids=["missing", "empty", "wrong form", "huge"],
)
def test_a_bad_file_names_the_setting_and_not_the_secret(tmp_path, content, message):
    if content:
        (tmp_path / "secret").write_text(content)
    with pytest.raises(SettingsError, match=message) as raised:
        read_secret("key_file", tmp_path / "secret", "[0-9]+", "digits")
    assert "key_file" in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_secret_pasted_as_a_variables_name_is_not_repeated():
    with pytest.raises(SettingsError, match=r"key_env names .* Export it") as raised:
        read_secret("key_env", "hunter2")
    assert "hunter2" not in str(raised.value)
