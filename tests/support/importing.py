"""Tables on one line, as the tests of imports write and compare them."""


def lines(table):
    """Tables are written on one line here, with a blank between rows."""
    return table.replace(" ", "\n")


def days(frame):
    return [",".join(f"{cell:%m-%d}" if hasattr(cell, "day") else cell or "" for cell in row) for row in frame.rows()]


FROM, UNTIL = "host,in_service_from", "host,in_service_until"
SPAN = f"{FROM},in_service_until"
UNDATED, DATED = "host,rack a,1 b,1 c,1", f"{FROM},rack a,2024-06-01,1 b,2024-06-01,1 c,2024-06-01,1"
SWAP = f"{FROM} a,2024-09-01"


def service_intervals_of_a(service_intervals):
    return " ".join(interval for interval in service_intervals.split() if interval[0] not in "bc")
