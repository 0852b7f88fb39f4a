import pytest

from hearank.core.errors import InputError
from hearank.sources.tables.fleet import read_failures, read_hosts, read_site_scores


@pytest.fixture
def save(tmp_path):
    def save(*lines):
        (tmp_path / "table.csv").write_text("\n".join(lines))
        return tmp_path / "table.csv"

    return save


def test_an_empty_end_is_open_and_no_end_is_instantaneous(save):
    assert read_failures(save("host,start,end", "a,2025-01-01,")).events["open"].to_list() == [True]
    assert read_failures(save("host,start", "a,2025-01-01")).events["open"].to_list() == [False]


def test_only_the_built_in_categories_are_respelt(save):
    failures = read_failures(
        save("host,start,category,gpu", "a,2025-01-01,GPU Lost,3.0", "a,2025-01-01,Power Supply,")
    ).events
    assert failures.select("category", "gpu").rows() == [("gpu_lost", "3"), ("Power Supply", None)]


@pytest.mark.parametrize("headings", ["id,Key", "Issue key,Issue id", "Ticket,Number", "Number,Summary", "Key,key"])
def test_a_tickets_id_is_found_under_its_usual_headings(save, headings):
    failures = read_failures(save(f"host,start,{headings}", "a,2025-01-01,HW-1,7", "a,2025-01-02,,8")).events
    assert failures["ticket"].to_list() == ["HW-1", None]


def test_other_columns_of_hosts_are_metadata_and_stay_text(save):
    hosts = read_hosts(save("host,node,GPU Model,region", "007,01,H100,NA", "007,01,H100,NA"))
    assert hosts.select("host", "meta.node", "meta.gpu_model", "meta.region").row(0) == ("007", "01", "H100", "NA")


def test_a_row_without_a_score_is_left_out(save):
    scores = read_site_scores(save("node,date,health", "a,2025-01-01,0.5", "b,2025-01-01,"))
    assert scores.select("host", "score").rows() == [("a", 0.5)]


@pytest.mark.parametrize(
    ("read", "lines", "message"),
    [
        (read_failures, ["host,start", ",2025-01-01"], "no row names a host"),
        (read_failures, ["host,start", "#n1,2025-01-01"], "commented out"),
        (read_failures, ["host,start", "#REF!,2025-01-01"], "not a host's name"),
        (read_failures, ["host,start", "a,"], "needs its start"),
        (read_failures, ["host,start,end", "a,2025-01-02,2025-01-01"], "before the failure's start"),
        (read_hosts, ["host", "x" * 256], "255 characters"),
        (read_hosts, ["host,rack", "a,1", "a,2"], "row 3.*Keep one of the two rows"),
        (read_hosts, ["host,rack,Rack", "a,1,2"], "two columns headed 'Rack'"),
        (read_hosts, ["host,in_service_from,in_service_until", "a,2025-01-02,2025-01-01"], "before in_service_from"),
        (read_site_scores, ["host,time,score", "a,,1"], "needs one"),
    ],
)
def test_refusals(save, read, lines, message):
    with pytest.raises(InputError, match=message):
        read(save(*lines))
