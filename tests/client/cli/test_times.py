import time
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib._cli.exits import UsageError
from toolcrib._cli.times import moment_in

DAYS = st.dates(date(1971, 1, 1), date(2999, 1, 1))


@given(DAYS, st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", " %d %b %Y", "%B %d, %Y"]))
def test_a_day_is_its_local_start_or_its_end(day, spelling):
    start = datetime(day.year, day.month, day.day)
    assert moment_in(day.strftime(spelling), "--since") == start.timestamp()
    end = moment_in(day.strftime(spelling), "--until", is_end=True)
    assert end == (start + timedelta(1)).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-31T14:30:00Z",
        "31.01.2026 15:30 +01:00",
        "1/31/2026 2:30 PM UTC",
        "Jan 31st 2026, 14:30 gmt",
    ],
)
def test_a_time_may_name_its_zone(text):
    assert moment_in(text, "--since") == datetime(2026, 1, 31, 14, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(("text", "seconds"), [("24h", 86_400), ("2 weeks ago", 1_209_600)])
def test_a_length_of_time_counts_back(text, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2e9)
    assert moment_in(text, "--since") == 2e9 - seconds


def test_a_day_that_could_be_two_is_refused_with_both():
    with pytest.raises(UsageError, match="2026-01-02 or 2026-02-01"):
        moment_in("01/02/2026", "--since")


@given(st.text() | st.from_regex(r"[0-9]{1,5}[-/ ][0-9]{1,2}[-/ ][0-9]{1,4} [0-9:apmz+]{0,12}"))
def test_any_text_is_a_moment_or_is_refused_by_the_flags_name(text):
    try:
        assert isinstance(moment_in(text, "--since"), float)
    except UsageError as refusal:
        assert "--since" in str(refusal)


def test_a_month_an_hour_alone_and_the_logs_own_times_are_read():
    assert moment_in("2026-12", "--until", is_end=True) == datetime(2027, 1, 1).timestamp()
    assert moment_in("2026-01-31 2pm", "--since") == datetime(2026, 1, 31, 14).timestamp()
    assert moment_in("1769869800.5", "--since") == 1769869800.5


@pytest.mark.parametrize("text", ["1M", "25:00pm", "2026-02-30"])
def test_what_is_unclear_or_impossible_is_refused(text):
    with pytest.raises(UsageError):
        moment_in(text, "--since")
