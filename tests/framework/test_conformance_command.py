"""The suite as a command and under pytest, on backends that are installed as packages."""

import json
import re
import shlex

import pytest
from support.installing import Site

from tensorplug import Error
from tensorplug.conformance.checks import Result, Status
from tensorplug.conformance.expectations import Expectations

FLOAT32, INT32 = "storage/values/float32", "storage/values/int32"
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path).declare("faulty", {"faulty": "support.faulty_storage"})


def expecting(site, pattern):
    path = site.folder / "known.toml"
    path.write_text(f'[expected_failures]\n"{pattern}" = "Only half precision."\n')
    return path


def test_two_storage_methods_pass_the_whole_suite_by_fallback(site):
    done = site.tensorplug("conformance", "lists", "--json")
    report = json.loads(done.stdout)
    assert [case for case in report["cases"] if "detail" in case] == []
    assert done.returncode == 0
    assert report["counts"]["storage"]["own"] > 300
    for level in ("primitives", "ops", "graphs"):
        assert report["counts"][level]["own"] == 0
        assert report["counts"][level]["fallback"] > 20


def test_a_failure_prints_a_command_that_repeats_it(site):
    args = ("--level", "storage", "-x", "--markdown", "report.md")
    done = site.tensorplug("conformance", "ThroughHalf", *args)
    assert done.returncode == 1
    failure, command = re.search(r"(FAILED .*?)Repeat: (.*?)\n", done.stdout, re.DOTALL).groups()
    again = site.tensorplug(*shlex.split(command)[1:])
    assert failure in again.stdout
    assert "1 of 1 cases failed" in again.stdout
    assert f"$ {command}" in (site.folder / "report.md").read_text()


def test_a_crash_and_a_hang_each_fail_one_case(site):
    cases = [f"--case=storage/values/{dtype}" for dtype in ("int8", "int16", "uint16")]
    done = site.tensorplug("conformance", "dangerous", *cases, "--timeout=5", "--json")
    crash, hang, after = json.loads(done.stdout)["cases"]
    assert "crashed" in crash["detail"]
    assert "faulty_storage.py" in crash["detail"]
    assert "No answer in 5 s" in hang["detail"]
    assert (crash["status"], hang["status"], after["status"]) == ("failed", "failed", "own")


def test_expected_failures_are_counted_apart_and_must_still_fail(site):
    args = ("--case", FLOAT32, "--case", INT32, "--expected", expecting(site, "*/float32"))
    done = site.tensorplug("conformance", "ThroughHalf", *args)
    assert done.returncode == 0
    assert "Only half precision." in done.stdout
    assert "1 passed, 1 failed as expected" in done.stdout
    stale = site.tensorplug("conformance", "lists", *args[:5], expecting(site, FLOAT32))
    assert stale.returncode == 1
    assert f"'{FLOAT32}' is expected to fail, but passes" in stale.stdout


def test_a_pattern_is_not_stale_while_some_of_its_cases_were_not_run():
    expectations = Expectations({"storage/values": "reason"})
    assert expectations.stale([FLOAT32, INT32], [Result(INT32, Status.OWN)]) == []


@pytest.mark.parametrize("text", ["[", "x = 1", '[expected_failures]\n"storage" = ""'])
def test_a_bad_file_of_expected_failures_is_named(tmp_path, text):
    (tmp_path / "known.toml").write_text(text)
    with pytest.raises(Error, match=r"known\.toml"):
        Expectations.read(tmp_path / "known.toml")


def test_choosing_no_case_is_wrong_usage(site):
    done = site.tensorplug("conformance", "lists", "--case", "storage/value/float32")
    assert done.returncode == 2
    assert f"Did you mean '{FLOAT32}'?" in done.stderr


def test_a_backend_whose_kernels_failed_to_register_does_not_pass_by_fallback(site):
    source = """
from support.faulty_storage import Lists
@tp.hookimpl
def tensorplug_register_backends(register): register("half", Lists)
@tp.hookimpl
def tensorplug_register_kernels(register): import no_such_library
"""
    done = site.add_module("half-done", source).tensorplug("conformance", "half")
    assert done.returncode == 1
    assert re.search(r"half-done 1.0 provides no kernels.*no_such_library", done.stderr)


def test_the_pytest_option_adds_the_suite_to_a_run(site):
    (site.folder / "test_mine.py").write_text("def test_values_of_mine(): assert 1 + 1 == 2")
    known = f"--tensorplug-expected={expecting(site, FLOAT32)}"
    chosen = "mine or (storage/values/ and (float32 or int8))"
    done = site.python(*PYTEST, "--tensorplug-backend=ThroughHalf", known, "-k", chosen)
    assert re.search(r"3 passed, \d+ deselected, 1 xfailed", done.stdout), done.stdout
    assert "own kernels: 2, by fallback: 0" in done.stdout


def test_one_import_makes_the_suite_a_test(site):
    (site.folder / "test_mine.py").write_text(
        "from tensorplug.conformance import backend_tests\ntest_all = backend_tests('ThroughHalf')"
    )
    done = site.python(*PYTEST, "-k", f"{FLOAT32} or {INT32}")
    assert "1 failed, 1 passed" in done.stdout
    assert f"Repeat: tensorplug conformance ThroughHalf --case {FLOAT32}" in done.stdout


def test_an_unrelated_pytest_run_imports_nothing_of_tensorplug(site):
    (site.folder / "test_mine.py").write_text(
        "import sys\ndef test_it():\n"
        "    assert {m for m in sys.modules if 'tensorplug' in m} == {'tensorplug_pytest'}"
    )
    assert "1 passed" in site.python(*PYTEST).stdout
