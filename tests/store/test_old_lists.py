from hearank.domain.status import STATUS_COLUMNS
from hearank.store.migrations.lists import upgrade_list
from tests.support.lists import make_list


def test_a_list_with_no_statuses_gets_them_from_what_it_has():
    risks = make_list({"a": 0.2, "b": 0.1}, down=["c"], unobserved=["b", "c"], metadata={"rack": {"a": "r1"}})
    header, rows = risks.stored()
    assert upgrade_list(header, rows.drop(*STATUS_COLUMNS, "speed")).hosts.equals(risks.hosts)
