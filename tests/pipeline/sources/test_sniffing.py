"""Properties of the sniffer and of the parser of free-form dates. Neither needs Spark."""

import csv
import io
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config.sources import Events
from pipeline.sources.formats.sniffing import group_by_schema
from pipeline.sources.free_form_dates import readings
from pipeline.sources.source_file import SourceFile

MOMENTS = st.datetimes(datetime.fromisoformat("1970-01-01"), datetime.fromisoformat("2069-12-31"))
DAYS = {
    "%d/%m/%Y": 0,
    "%-d.%-m.%y": 0,
    "%d. %m. %Y": 0,
    "%m-%d-%Y": 1,
    "%-m/%-d/%y": 1,
    "%Y/%m/%d": None,
    "%d-%b-%y": None,
    "%B %-d, %Y": None,
    "%A, %d %B %Y": None,
}
CLOCKS = {"": 3, " %H:%M": 5, ", %-I:%M:%S %p": 6, " %H.%M": 5, " at %-I%p": 4, " %H:%M:%S.%f": 7}


@given(MOMENTS, st.sampled_from(list(DAYS)), st.sampled_from(list(CLOCKS)))
def test_a_free_form_date_comes_back(moment, day, clock):
    found, order = readings(moment.strftime(day + clock)), DAYS[day]
    parts = (*moment.timetuple()[:6], moment.microsecond)[: CLOCKS[clock]]
    assert found[order or 0] == datetime(*parts).isoformat()  # noqa: DTZ001
    assert (found[0] == found[1]) == (order is None or moment.day == moment.month)


@given(st.text("0123456789/.-:+ tzapmarT²٣", max_size=30))
def test_any_text_gives_a_time_or_none(text):
    assert all(each is None or datetime.fromisoformat(each) for each in readings(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("09/Mar/2024:10:00:00 +0100", "2024-03-09T10:00:00+01:00"),
        ("Sat Mar 09 10:00:00 +0000 2024", "2024-03-09T10:00:00+00:00"),
        ("Sat Mar 09 2024 10:00:00 GMT-0500 (Eastern Time)", "2024-03-09T10:00:00-05:00"),
        ("2024-03-09T10:00Z", "2024-03-09T10:00:00+00:00"),
        ("9. März 2024 12:15 a.m.", "2024-03-09T00:15:00"),
        ("Mar 9 2024 10:00 PST", "2024-03-09T10:00:00-08:00"),
        ("2024-06-09 10:00:00 BST", "2024-06-09T10:00:00+01:00"),
        ("Sat Oct 12 10:00:00 CEST 2024", "2024-10-12T10:00:00+02:00"),
        ("10:00 Oct 12 2024", "2024-10-12T10:00:00"),
        ("2024-03-09 10:00:00.5 +0100 CET m=+0.01", "2024-03-09T10:00:00.500000+01:00"),
        ("09-MAR-24 04.00.00.000000 PM", "2024-03-09T16:00:00"),
        ("09-MAR-24 04.00.00.000000 PM -08:00", "2024-03-09T16:00:00-08:00"),
        ("Mar 9 2024 10:00 XYT", None),
        ("24-03-09", None),
        ("31/02/2024", None),
        ("12:30", None),
    ],
)
def test_free_form_dates(text, expected):
    assert readings(text) == (expected, expected)


def test_the_projects_own_zone_decides_an_ambiguous_abbreviation():
    zones = {"UTC": "-06:00", "Asia/Shanghai": "+08:00"}
    assert {zone: readings("2024-03-09 10:00 CST", zone)[0][-6:] for zone in zones} == zones


CELLS = st.text(' ,;|\t"\nabé€ß0', min_size=1, max_size=8).map(lambda text: f"x{text}x")


@given(
    st.lists(
        st.tuples(CELLS, CELLS, st.integers(10**9, 2 * 10**9).map(str)), min_size=1, max_size=8
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([[], [["Orders, March"]], [["Export"], [], ["By:", "me", ""]]]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_saved_table_is_found_again(
    tmp_path_factory, rows, separator, encoding, ending, title, quoting
):
    folder, text = tmp_path_factory.mktemp("sniff"), io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([*title, ["Item ID", "USER_ID", "time"], *rows])
    (folder / "a").write_bytes(text.getvalue().encode(encoding))
    columns = {"user": "user_id", "item": "item_id", "time": "time"}
    # As `init` would write it. Random letters are no language to know a code page by.
    source = Events(path="a", columns=columns, encoding="cp1252")
    files = [SourceFile(folder / "a", "a")]
    ((schema, (file,)),) = group_by_schema(None, files, source, "events", folder).items()
    assert [position for _, position in schema.positions] == [1, 0, 2]
    assert schema.quoted_newlines == any("\n" in cell for row in rows for cell in row)
    with file.path.open(encoding="utf-8", newline="") as lines:
        assert list(map(tuple, csv.reader(lines, delimiter=schema.separator)))[1:] == rows
