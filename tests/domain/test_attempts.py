import polars as pl

from hearank.domain.attempts import hosts_of, with_names_hashed
from hearank.domain.hostlist import expand_hostlist


def test_many_hostlists_expand_as_each_does():
    lists = ["gpu[01-03,07],login1", "r[1-2]g[09-10],x", "n[9-10]-ib, a\nb,,a", "n[ 1, 008-11]", "[3]", "a", "a,b"]
    expected = [(row, host) for row, hostlist in enumerate(lists) for host in expand_hostlist(hostlist)]
    assert hosts_of(pl.Series(lists)).rows() == expected
    assert hosts_of(pl.Series([], dtype=pl.String)).is_empty()


def test_hashes_tell_only_which_users_and_names_are_the_same():
    given = pl.DataFrame(
        {"user": ["ada", "ada", "ada", "bob", None, None], "name": ["run-1", "run-27", "eval", "run-1", "run-1", None]}
    )
    users, names = with_names_hashed(given, b"salt")
    assert [users.to_list().index(one) for one in users] == [0, 0, 0, 3, 4, 4]
    assert [names.to_list().index(one) for one in names] == [0, 0, 2, 3, 4, 5]
    assert (users[5], names[5]) == (None, None)
    assert not (with_names_hashed(given, b"pepper")["name"] == names).any()
