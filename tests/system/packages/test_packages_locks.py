"""What apt resolves, and what a lock then holds fast."""

import calendar
import json
import os
import subprocess
import time

import pytest

from doubles.repository import DAY, Deb
from harness import write_tree

OLD = [Deb("tool", Depends="library"), Deb("library")]
NEW = [Deb("tool", "2.0", Depends="library"), Deb("library", "2.0")]


@pytest.fixture
def locked(bench, mirror):
    mirror.publish(OLD)
    bench.experiment("tool")
    return bench.make()


def move_on(mirror):
    """The mirror drops every file, and publishes newer versions."""
    mirror.files.clear()
    mirror.publish(NEW)


def test_nothing_needed_touches_nothing(bench, mirror):
    answer = bench.make()
    assert (answer["steps"], answer["record"], mirror.requests) == ([], None, [])
    assert not bench.lock.exists() and not bench.evidence.exists()


def test_dependencies_are_resolved_against_the_base(bench, mirror):
    depends = "absent | second, a-mailer, other-shell | a-shell, base-library (>= 2)"
    tool = Deb("tool", Depends=depends, Pre_Depends="first", Recommends="other-shell")
    others = [Deb("first"), Deb("second"), Deb("mail", Provides="a-mailer"), Deb("other-shell")]
    mirror.publish([tool, Deb("base-library", "3.0", Architecture="amd64"), *others])
    bench.experiment("tool")
    assert set(bench.versions()) == {"tool", "first", "second", "mail"}


def test_a_base_package_is_upgraded_when_needed(bench, mirror):
    newer = Deb("base-library", "3.0", Architecture="amd64")
    mirror.publish([Deb("tool", Depends="base-library (>= 3)"), newer])
    bench.experiment("tool")
    assert bench.versions() == {"tool": "1.0", "base-library": "3.0"}


def test_security_wins_and_backports_must_be_asked_for(bench, mirror):
    mirror.publish(OLD)
    mirror.publish([], suite="trixie-updates")
    mirror.publish([Deb("library", "1.0+deb13u1")], "debian-security", "trixie-security")
    mirror.publish(NEW, suite="trixie-backports", NotAutomatic="yes", ButAutomaticUpgrades="yes")
    suites = ["trixie", "trixie-updates", "trixie-security", "trixie-backports"]
    bench.configure(suites=json.dumps(suites), security_mirror=None)
    bench.experiment("tool")
    assert bench.versions() == {"tool": "1.0", "library": "1.0+deb13u1"}
    bench.lock.unlink()
    bench.experiment("tool=2.0")
    assert bench.versions() == {"tool": "2.0", "library": "1.0+deb13u1"}


@pytest.mark.parametrize(
    "name, reason",
    [
        ("python3-nunpy", 'unknown package "python3-nunpy"; near matches: python3-numpy'),
        ("numpy", 'unknown package "numpy"; near matches: python3-numpy'),
        ("python3-nump.", "unknown package"),
        ("python3-numpy=9", "Version '9' for 'python3-numpy' was not found"),
        ("broken", "Depends: absent"),
        ("a-mailer", "mail-two"),
        ("usurper", "base-shell"),
        *((bad, "a Debian package") for bad in ("-oX=y", "base-shell-", "./x.deb", "a b")),
    ],
)
def test_what_cannot_be_installed_is_named(bench, mirror, name, reason):
    mailers = [Deb(f"mail-{which}", Provides="a-mailer") for which in ("one", "two")]
    unfit = [Deb("broken", Depends="absent"), Deb("usurper", Conflicts="base-shell")]
    mirror.publish([Deb("python3-numpy"), *mailers, *unfit])
    bench.experiment(name)
    assert reason in bench.refusal(2)
    assert not bench.lock.exists()


def test_too_many_packages_are_refused(bench):
    bench.experiment(*(f"package{n}" for n in range(1001)))
    assert "more than 1000" in bench.refusal(2)


def test_a_lock_names_no_mirror(bench, locked):
    text = bench.lock.read_text()
    assert "127.0.0.1" not in text and "http" not in text + json.dumps(locked["record"])
    tool = json.loads(text)["debs"][1]
    assert (tool["version"], tool["path"], tool["sha256"]) == ("1.0", OLD[0].path, OLD[0].sha256)


def test_a_lock_and_a_filled_cache_need_no_network(bench, mirror, locked):
    move_on(mirror)
    assert bench.make() == locked
    assert mirror.requests == []


def test_two_empty_caches_and_one_lock_give_one_disc(bench, mirror, locked):
    text = bench.lock.read_text()
    for debs in (OLD, NEW + OLD):
        bench.empty_cache()
        mirror.publish(debs, Date=-5)
        assert bench.make()["sha256"] == locked["sha256"]
        assert "debian/" + OLD[0].path in mirror.requests
    bench.make()
    assert mirror.requests == [] and bench.lock.read_text() == text


def test_a_dropped_version_comes_from_the_snapshot_archive(bench, mirror, locked):
    bench.empty_cache()
    bench.edit_lock(lambda lock: lock["sources"][0].update(checked="2026-01-02T03:04:05Z"))
    move_on(mirror)
    age = calendar.timegm((2026, 1, 2, 3, 4, 5)) - time.time()
    mirror.publish(OLD, root="snapshot/debian", Date=age - DAY, Valid_Until=age + DAY)
    answer = bench.make()
    assert answer["sha256"] == locked["sha256"]
    assert f"snapshot/debian/20260102T030405Z/{OLD[0].path}" in mirror.requests
    bench.verify(answer["record"])
    assert bench.make() == answer and mirror.requests == []


@pytest.mark.parametrize("snapshot", [{}, {"snapshot": '""'}])
def test_a_version_that_is_nowhere_is_named(bench, mirror, locked, snapshot):
    text = bench.lock.read_text()
    bench.empty_cache()
    bench.configure(**snapshot)
    move_on(mirror)
    assert "library 1.0, tool 1.0" in bench.refusal()
    assert any(path.startswith("snapshot") for path in mirror.requests) == (not snapshot)
    assert bench.lock.read_text() == text


def test_a_listed_file_that_is_nowhere_is_named(bench, mirror, locked):
    bench.empty_cache()
    del mirror.files["debian/" + OLD[0].path]
    assert "tool_1.0_all.deb is missing" in bench.refusal()


def test_a_stale_lock_is_never_changed(bench, locked):
    text = bench.lock.read_text()
    bench.experiment("library")
    assert '"library" was added, "tool" was removed' in bench.refusal(2)
    assert bench.lock.read_text() == text


def test_order_and_repeats_do_not_make_a_lock_stale(bench, mirror):
    mirror.publish(OLD)
    bench.experiment("tool", "library")
    first = bench.make()
    bench.experiment("library", "tool", "tool")
    assert bench.make() == first


def test_a_lock_may_be_saved_by_any_editor(bench, locked):
    bench.lock.write_bytes(b"\xef\xbb\xbf" + bench.lock.read_bytes().replace(b"\n", b"\r\n"))
    assert bench.make() == locked


def test_a_suites_lock_serves_its_experiments(bench, mirror):
    mirror.publish(OLD)
    write_tree(bench.folder, {"suite.cfg": 'packages = [ "tool" ];'})
    first = bench.make()
    assert (bench.folder / "packages.lock").exists() and not bench.lock.exists()
    (bench.folder / "e").rename(bench.folder / "other")
    move_on(mirror)
    out = bench.drive("make", bench.folder / "status", bench.evidence, "other", "none", status=0)
    assert json.loads(out) == first


def test_a_read_only_experiment_is_locked_elsewhere(bench, mirror):
    mirror.publish(OLD)
    bench.experiment("tool")
    (bench.folder / "e").chmod(0o555)
    if os.getuid() == 0:
        bench.prefix = ["setpriv", "--bounding-set=-dac_override"]
    first = bench.make()
    assert "is read-only, so its lock is" in bench.errors and not bench.lock.exists()
    move_on(mirror)
    assert bench.make() == first


def test_two_locks_combine(bench, mirror):
    mirror.publish([*OLD, Deb("helper", Depends="library")])
    bench.experiment("tool")
    bench.agent("helper")
    listing = subprocess.check_output(["bsdtar", "tf", bench.make()["disc"]], text=True).split()
    debs = sorted(name for name in listing if name.endswith(".deb"))
    assert debs == [f"packages/debs/{name}.deb" for name in ("helper", "library", "tool")]
    assert "helper" not in bench.lock.read_text() and "tool" not in bench.agent_lock.read_text()


def test_two_versions_of_a_package_clash(bench, mirror, locked):
    move_on(mirror)
    bench.agent("library")
    message = bench.refusal(2)
    assert f"{bench.lock} locks library 1.0" in message
    assert f"{bench.agent_lock} locks 2.0" in message


def test_conflicting_packages_clash(bench, mirror, locked):
    mirror.publish([*OLD, Deb("rival", Conflicts="tool")])
    bench.agent("rival")
    message = bench.refusal(2)
    assert "cannot be installed together" in message and "Conflicts: tool" in message


def test_a_lock_that_does_not_fit_the_base_is_refused(bench, mirror):
    mirror.publish([Deb("tool", Depends="base-library (= 2.0)")])
    bench.experiment("tool")
    bench.make()
    status = bench.folder / "status"
    status.write_text(status.read_text().replace("2.0", "2.1"))
    assert "base-library (= 2.0) but 2.1" in bench.refusal(2)


class TestAnAgentsLock:
    @pytest.fixture(autouse=True)
    def agent(self, bench, mirror):
        self.older = Deb("base-library", "1.0", Architecture="amd64")
        mirror.publish([*OLD, self.older])
        bench.agent("tool")
        self.first = bench.make()

    def test_cannot_bring_its_own_deb(self, bench, mirror):
        own = Deb("tool", Tag="unsigned")
        (bench.cache / "packages-1/debian" / own.sha256).write_bytes(own.data)
        bench.edit_lock(lambda lock: lock["debs"][1].update(sha256=own.sha256), bench.agent_lock)
        assert "lists tool 1.0 with the locked SHA-256" in bench.refusal()

    def test_cannot_choose_a_path(self, bench, mirror):
        bench.empty_cache()
        bench.edit_lock(lambda lock: lock["debs"][1].update(path="../other"), bench.agent_lock)
        assert bench.make()["sha256"] == self.first["sha256"]
        assert not any("other" in path for path in mirror.requests)

    def test_cannot_use_a_suite_that_the_config_lacks(self, bench, mirror):
        mirror.publish(NEW, suite="sid")
        bench.configure(suites='[ "sid" ]')
        bench.agent_lock.unlink()
        bench.make()
        bench.configure()
        assert "uses debian sid" in bench.refusal()
        assert not any("sid" in path for path in mirror.requests)

    def test_cannot_downgrade_the_base(self, bench):
        older = {"name": "base-library", "version": "1.0", "sha256": self.older.sha256}
        bench.edit_lock(lambda lock: lock["debs"].append(older), bench.agent_lock)
        assert "DOWNGRADED:\n    base-library" in bench.refusal(2)

    def test_cannot_leave_out_what_was_asked_for(self, bench):
        bench.edit_lock(lambda lock: lock["debs"].pop(), bench.agent_lock)
        assert "Unable to locate package tool" in bench.refusal(2)

    def test_cannot_be_a_link(self, bench):
        bench.agent_lock.rename(bench.folder / "elsewhere")
        bench.agent_lock.symlink_to("../elsewhere")
        assert "a regular file" in bench.refusal(2)

    @pytest.mark.parametrize(
        "change, reason",
        [
            (lambda lock: lock.update(format=2), "only locks of format 1"),
            (lambda lock: lock.update(debs={}), '"debs" is not a list'),
            (lambda lock: lock["debs"].insert(0, None), "malformed"),
            (lambda lock: lock["debs"][0].update(name="-oX=y"), "malformed"),
            (lambda lock: lock["debs"][0].update(sha256="../x"), "malformed"),
            (lambda lock: lock["sources"][0].update(release="../x"), "malformed"),
            (lambda lock: lock["sources"][0].update(checked="../x"), "malformed"),
            (lambda lock: lock["wheels"].append({"file": "../a", "sha256": "0" * 64}), "malformed"),
            (lambda lock: lock.update(debs=lock["debs"] * 2), "listed twice"),
            (lambda lock: lock.update(debs=lock["debs"] * 2501), "more than 5000 debs"),
            (lambda lock: lock.update(sources=lock["sources"] * 65), "more than 64 sources"),
            (lambda lock: lock.update(padding="x" * (4 << 20)), "larger than the limit"),
        ],
    )
    def test_must_be_well_formed(self, bench, change, reason):
        bench.edit_lock(change, bench.agent_lock)
        message = bench.refusal(2)
        assert str(bench.agent_lock) in message and reason in message
