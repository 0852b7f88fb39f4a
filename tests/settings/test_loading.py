from datetime import timedelta

import pytest

from hearank.core.errors import SettingsError
from hearank.settings import load_settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[training]\nhorizon_dayz = 3", "unknown key 'training.horizon_dayz'. Did you mean 'horizon_days'?"),
        ("[trainig]\nseed = 3", "Did you mean 'training'?"),
        ("horizon_days = 3", "Did you mean 'training.horizon_days'?"),
        ("[lists]\nzzz = 3", "The keys there are: valid_for, percent"),
        ("[training]\nhorizon_days = 0", "training.horizon_days: must be greater than or equal to 1, not 0."),
        ("[incidents]\nmerge_gap = 60", "incidents.merge_gap: '60' is not a duration"),
        ("[training\n", "is not valid TOML"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(tmp_path, text, message):
    path = tmp_path / "hearank.toml"
    path.write_text(text)
    with pytest.raises(SettingsError) as raised:
        load_settings(path)
    assert str(path) in str(raised.value)
    assert message in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_it_reads_files_as_editors_save_them_and_paths_from_beside_them(tmp_path, encoding):
    path = tmp_path / "hearank.toml"
    path.write_text("# Zürich\r\n[lists]\r\nvalid_for = '1d12h'\r\ndirectory = 'out'\r\n", encoding, newline="")
    lists = load_settings(path).lists
    assert (lists.valid_for, lists.directory) == (timedelta(hours=36), tmp_path / "out")


def test_a_missing_file_is_an_error_not_the_defaults(tmp_path):
    with pytest.raises(SettingsError, match="Cannot read"):
        load_settings(tmp_path / "absent.toml")
