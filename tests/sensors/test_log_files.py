import gzip
import os
import shutil

import pytest

from sensors.logs import logfile, tail
from sensors.logs.files import LogSettings
from tests.sensors.logs import append, compress, copy_truncate, generation, rename
from tests.waiting import until


def test_starts_at_the_end_and_wakes_for_a_new_line(log, follow):
    app = follow(log)
    assert app.cursor and not app.findings
    append(log, "ERROR new\n")
    assert app.woken.wait(10)
    assert [finding.samples for finding in app.sensor.poll().findings] == [("ERROR new",)]
    assert app.sensor.poll().cursor is None


def test_a_half_written_line_is_one_line_across_a_restart(log, follow):
    app = follow(log)
    append(log, "ERR")
    app.drain()
    app.stop()
    append(log, "OR whole\n")
    app.start()
    app.drain()
    assert (app.counts, app.lines) == ({"ERROR whole": 1}, 1)


@pytest.mark.parametrize("rotate", [rename, copy_truncate, compress])
@pytest.mark.parametrize("name", ["app.log", "app.log*"])
@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("per_round", [1, 2])
def test_each_line_counts_once_across_rotations(log, follow, rotate, name, stopped, per_round):
    app = follow(log.with_name(name))
    written = 0
    for _ in range(2):
        if stopped:
            app.stop()
        for _ in range(per_round):
            append(log, f"ERROR line {(written := written + 1)}\n")
            rotate(log)
        append(log, f"ERROR line {(written := written + 1)} \n" * 3)
        written += 2
        if stopped:
            app.start()
        app.drain()
        assert (app.counts, app.lines) == ({"ERROR line #": written}, written)
    app.now += tail.LINGER + 1
    app.drain()
    app.drain()
    assert app.lines == written


def test_a_copy_is_not_read_before_the_truncate(log, follow):
    app = follow(log.with_name("app.log*"))
    append(log, "ERROR one\n")
    shutil.copy(log, generation(log, 1))
    app.drain()
    os.truncate(log, 0)
    append(log, "ERROR two\n")
    app.drain()
    assert app.counts == {"ERROR one": 1, "ERROR two": 1}


def test_a_writer_may_go_on_in_the_renamed_file(log, follow):
    app = follow(log)
    rename(log)
    app.drain()
    append(generation(log, 1), "ERROR late\nERROR unended")
    app.drain()
    assert app.counts == {"ERROR late": 1}
    app.now += tail.LINGER + 1
    app.drain()
    assert app.counts == {"ERROR late": 1, "ERROR unended": 1}
    assert len(app.cursor["files"]) == 1


def test_new_content_under_the_same_inode_and_banner_is_read_from_its_start(log, follow):
    banner = "starting\n" * 100
    log.write_text(banner + "fine\n")
    app = follow(log)
    app.stop()
    log.write_text(banner + "ERROR new\n")
    app.start()
    app.drain()
    assert (app.counts, app.lines) == ({"ERROR new": 1}, 101)
    assert app.report.counters["lost_files"] == 1


def test_an_old_cursor_gives_the_right_count_and_marks_the_backlog(log, follow):
    app = follow(log)
    stored = app.cursor
    append(log, "ERROR before\n" * 5)
    app.drain()
    app.stop()
    app.cursor, app.reports = stored, []
    app.start()
    append(log, "ERROR after\n")
    app.drain()
    assert app.lines == 6
    seen = [(finding.template, report.backlog) for report in app.reports for finding in report.findings]
    assert seen == [("ERROR before", True), ("ERROR after", False)]


def test_a_missing_file_is_a_problem_until_it_appears(tmp_path, follow):
    app = follow([tmp_path / "a.log", tmp_path / "logs/**/*.txt"])
    assert "a.log does not exist" in app.report.problem and "no log file matches" in app.report.problem
    (tmp_path / "logs/deep").mkdir(parents=True)
    for name in ("a.log", "logs/deep/b.txt"):
        append(tmp_path / name, "ERROR first\n")
    app.drain()
    assert (app.counts, app.report.problem) == ({"ERROR first": 2}, "")


def test_own_logs_archives_and_pipes_are_not_read(log, follow, tmp_path):
    own = tmp_path / "own.log"
    app = follow(tmp_path / "*", own_paths=(own,))
    own.write_text("ERROR own\n")
    (tmp_path / "link.log").symlink_to(own)
    (tmp_path / "packed").write_bytes(gzip.compress(b"\nERROR packed\n", 0))
    os.mkfifo(tmp_path / "pipe")
    assert (app.drain(), app.lines) == ([], 0)


def test_odd_bytes_do_no_harm(log, follow):
    app = follow(log)
    append(log, b"\xef\xbb\xbfERROR a\r\n\0\0ERR\0OR a\nERROR \xff\n")
    app.drain()
    assert app.counts == {"ERROR a": 2, "ERROR \ufffd": 1}


def test_the_hole_of_a_writer_that_does_not_append_is_skipped(log, follow):
    app = follow(log)
    with log.open("wb") as file:
        file.seek(1 << 31)
        file.write(b"ERROR beyond\n")
    app.drain()
    assert app.counts == {"ERROR beyond": 1}


@pytest.mark.parametrize("size", [logfile.BLOCK + 1, 3 * logfile.BLOCK])
def test_a_long_line_is_cut_and_counted(log, follow, size):
    app = follow(log)
    append(log, "ERROR " + "x" * size + " ERROR\nERROR next\n")
    assert sum(finding.count for finding in app.drain()) == 2
    assert app.report.counters == {"lines": 2, "cut": 1}


def test_recent_and_scan_existing_look_at_what_is_there(log, follow):
    append(log, "two\r\nthree\n")
    sensor = follow(log).sensor
    assert sensor.recent(2) == ["two", "three"]
    assert [finding.template for finding in sensor.scan_existing(1000)] == ["ERROR old"]


def test_a_log_that_the_config_newly_names_starts_at_its_end(log, follow):
    other = log.with_name("other.log")
    other.write_text("ERROR history\n")
    app = follow(log)
    app.stop()
    append(log, "ERROR missed\n")
    app.settings = LogSettings(path=[log, other])
    app.start()
    app.drain()
    assert app.counts == {"ERROR missed": 1}


def test_among_many_files_a_write_a_rotation_and_a_restart_lose_and_repeat_nothing(tmp_path, follow):
    logs = [tmp_path / f"{n}.log" for n in range(40)]
    for log in logs:
        log.touch()
    app = follow(tmp_path / "*.log")

    def seen(count):
        return app.drain() is not None and app.counts["ERROR job #"] >= count

    for n, log in enumerate(logs[:12]):
        app.woken.clear()
        append(log, "ERROR job 1\n")
        assert app.woken.wait(10)
        (rename, copy_truncate, lambda _: None)[n % 3](log)
        append(log, "ERROR job 22\n")
        until(lambda: seen(2 * n + 2))  # noqa: B023
    app.stop()
    append(logs[2], "ERROR job 3\n")
    app.start()
    app.drain()
    assert app.counts == {"ERROR job #": 25}
