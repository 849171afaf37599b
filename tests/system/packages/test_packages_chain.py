"""Each link from the keyring to a .deb, against a repository that the test signs."""

import json
import signal
import threading

import pytest

from doubles.repository import DAY, Deb, Key, sha256

TOOL = Deb("tool", Depends="library")
LIBRARY = Deb("library", "1:1.0+b1~x")
RELEASE = "debian/dists/trixie/InRelease"
INDEX = "debian/dists/trixie/main/binary-amd64/Packages.xz"
DEB = "debian/" + TOOL.path


@pytest.fixture(autouse=True)
def published(bench, mirror):
    bench.experiment("tool")
    return mirror.publish([TOOL, LIBRARY])


@pytest.fixture(scope="module")
def other_key():
    made = Key()
    yield made
    made.close()


def flipped(data):
    return data[:100] + bytes([data[100] ^ 1]) + data[101:]


def assert_refused(bench, path, reason):
    message = bench.refusal()
    assert path in message and reason in message
    assert not bench.has_cached(bench.mirror.files[path])
    assert not bench.lock.exists()
    assert not list((bench.cache / "packages-1/work").iterdir())


@pytest.mark.parametrize("path", [INDEX, DEB])
def test_a_changed_byte_is_refused(bench, mirror, path):
    mirror.files[path] = flipped(mirror.files[path])
    assert_refused(bench, path, "was signed")


@pytest.mark.parametrize("path", [INDEX, DEB])
def test_a_longer_file_is_refused(bench, mirror, path):
    mirror.files[path] += b"x"
    assert_refused(bench, path, "larger than")


def test_a_changed_release_is_refused(bench, mirror):
    mirror.files[RELEASE] = mirror.files[RELEASE].replace(b"Codename", b"codename")
    assert_refused(bench, RELEASE, "signature is bad")


def test_an_unsigned_release_is_refused(bench, mirror, published):
    mirror.files[RELEASE] = published.encode()
    assert_refused(bench, RELEASE, "not signed")


@pytest.mark.parametrize(
    "form, reason",
    [
        (b"Codename: sid\n\n%s", "text before"),
        (b"%sSHA256:\n", "text after"),
        (b"%s-----BEGIN PGP SIGNED MESSAGE-----\n", "text after"),
    ],
)
def test_text_outside_the_signed_part_is_refused(bench, mirror, form, reason):
    mirror.files[RELEASE] = form % mirror.files[RELEASE]
    assert_refused(bench, RELEASE, reason)


def test_an_oversized_release_is_refused(bench, mirror):
    mirror.files[RELEASE] += b"\n" * (4 << 20)
    assert_refused(bench, RELEASE, "larger than 4194304")


@pytest.mark.parametrize(
    "fields, reason",
    [
        ({"Date": -9 * DAY, "Valid_Until": -DAY}, "expired"),
        ({"Date": DAY}, "not valid yet"),
        ({"Codename": "buster"}, 'for the suite "buster"'),
    ],
)
def test_a_release_of_another_time_or_suite_is_refused(bench, mirror, fields, reason):
    mirror.publish([TOOL, LIBRARY], **fields)
    assert_refused(bench, RELEASE, reason)


def test_a_wrong_key_is_refused(bench, mirror, other_key):
    mirror.publish([TOOL, LIBRARY], key=other_key)
    assert_refused(bench, RELEASE, f"not in {mirror.key.keyring}")


def test_a_wrong_key_is_refused_with_a_filled_cache(bench, other_key):
    bench.make()
    bench.configure(keyring=f'"{other_key.keyring}"')
    assert "InRelease of debian trixie" in bench.refusal()


def test_a_sha1_signature_is_refused(bench, mirror, published):
    mirror.files[RELEASE] = mirror.key.sign(published, digest="SHA1")
    assert_refused(bench, RELEASE, "no valid signature")


def test_one_known_signature_among_several_is_enough(bench, mirror, published):
    both = Key()
    try:
        both.gpg("--import", input=mirror.key.gpg("--export-secret-keys"))
        listing = both.gpg("--list-keys", "--with-colons").decode().splitlines()
        signers = [f"-u{line.split(':')[9]}" for line in listing if line.startswith("fpr")]
        assert len(signers) == 2
        mirror.files[RELEASE] = both.gpg("--clearsign", *signers, input=published.encode())
    finally:
        both.close()
    assert "tool" in bench.versions()


@pytest.mark.parametrize(
    "path, fault", [(RELEASE, "cut"), (INDEX, "cut"), (DEB, "cut"), (DEB, "cut quietly")]
)
def test_a_cut_download_is_refused(bench, mirror, path, fault):
    mirror.faults[path] = [fault] * 4
    assert_refused(bench, path, "cut short")
    assert not bench.has_cached(mirror.files[path][: len(mirror.files[path]) // 2])


def test_a_passing_fault_is_tried_again(bench, mirror):
    mirror.faults[DEB] = ["cut", 503]
    bench.make()
    assert mirror.requests.count(DEB) == 3


def test_downloads_run_side_by_side(bench, mirror):
    both = threading.Barrier(2, timeout=60)
    mirror.faults = {DEB: [both.wait], "debian/" + LIBRARY.path: [both.wait]}
    bench.make()
    assert not both.broken


def test_ctrl_c_leaves_no_part_of_a_download(bench, mirror):
    asked, ended = threading.Event(), threading.Event()
    mirror.faults[DEB] = [lambda: (asked.set(), ended.wait(60))]
    process = bench.start()
    assert asked.wait(60)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=50)
    ended.set()
    assert process.returncode == 1 and not bench.lock.exists()
    assert not list((bench.cache / "packages-1/work").iterdir())


@pytest.mark.parametrize("path", [RELEASE, INDEX, DEB])
def test_a_damaged_cached_file_is_fetched_again(bench, mirror, path):
    first = bench.make()
    data = mirror.files[path]
    (bench.cache / "packages-1/debian" / sha256(data)).write_bytes(flipped(data))
    assert bench.make()["sha256"] == first["sha256"]
    assert "was damaged" in bench.errors and path in mirror.requests


def test_runs_side_by_side_share_a_cache_and_a_lock(bench, mirror):
    answers = [process.communicate() for process in [bench.start() for _ in range(4)]]
    assert len({json.loads(out)["sha256"] for out, _ in answers}) == 1
    assert mirror.requests.count(DEB) == 1


@pytest.mark.parametrize("form", [".gz", ""])
def test_an_index_need_not_be_xz(bench, mirror, form):
    mirror.publish([TOOL, LIBRARY], form=form)
    assert "tool" in bench.versions()


def test_an_index_is_fetched_by_its_hash(bench, mirror):
    mirror.publish([TOOL, LIBRARY], Acquire_By_Hash="yes")
    index = mirror.files.pop(INDEX)
    mirror.files[INDEX.replace("Packages.xz", f"by-hash/SHA256/{sha256(index)}")] = index
    assert "tool" in bench.versions()


def test_a_path_that_leaves_the_mirror_is_refused(bench, mirror):
    tool = Deb("tool")
    tool.path = "../elsewhere.deb"
    mirror.publish([tool])
    assert "tool has no valid Filename" in bench.refusal()


def test_an_oversized_stanza_is_refused(bench, mirror):
    mirror.publish([Deb("tool", Tag="x" * (4 << 20))], form=".gz")
    assert "stanza is larger than" in bench.refusal()


def test_an_extra_repository_has_its_own_key(bench, mirror, other_key):
    extra = f'name = "extra"; url = "{mirror.url}/extra/"; suites = [ "stable" ];'
    bench.configure(repositories=f'( {{ {extra} keyring = "{other_key.armoured}"; }} )')
    bench.experiment("addon")
    addon = Deb("addon", Depends="library")
    mirror.publish([addon], root="extra", suite="stable")
    assert_refused(bench, "extra/dists/stable/InRelease", "not in")
    mirror.publish([addon], root="extra", suite="stable", key=other_key)
    assert set(bench.versions()) == {"addon", "library"}
    mirror.publish([TOOL, LIBRARY], key=other_key)
    bench.lock.unlink()
    assert_refused(bench, RELEASE, "not in")


def test_the_proxy_carries_every_request(bench, mirror):
    bench.labrun.env.update(no_proxy="", NO_PROXY="")
    bench.configure(proxy=f'"{mirror.url}"')
    bench.make()
    assert mirror.proxied == len(mirror.requests) == 4


def test_a_password_stays_out_of_messages(bench, mirror):
    bench.configure(mirror=f'"{mirror.url.replace("//", "//me:hunter2@")}/nothing"')
    message = bench.refusal()
    assert "nothing/dists/trixie/InRelease" in message and "hunter2" not in message


@pytest.mark.parametrize(
    "setting, reason",
    [
        ({"miror": '"x"'}, 'did you mean "mirror"'),
        ({"mirror": '"debian"'}, "a URL starts with"),
        ({"suites": '[ "../x" ]'}, "cannot be one of the suites"),
        ({"components": '[ "mane" ]'}, 'signs no index of "mane"'),
        ({"keyring": '"absent.gpg"'}, "absent.gpg: No such file"),
    ],
)
def test_a_bad_setting_is_named(bench, setting, reason):
    bench.configure(**setting)
    assert reason in bench.refusal(2)


def test_the_evidence_is_followed_again_offline(bench, mirror, other_key):
    record = bench.make()["record"]
    bench.empty_cache()
    bench.verify(record)
    assert mirror.requests == []

    for path in bench.evidence.iterdir():
        data = path.read_bytes()
        path.write_bytes(flipped(data))
        assert f"{path.name} was changed" in bench.verify(record, status=1)
        path.unlink()
        assert f"{path.name} is missing" in bench.verify(record, status=1)
        path.write_bytes(data)

    forged = json.loads(json.dumps(record))
    forged["experiment"]["debs"][0]["sha256"] = "0" * 64
    assert "no signed index lists library" in bench.verify(forged, status=1)

    index = Deb("tool", Tag="forged").stanza().encode()
    (bench.evidence / f"{sha256(index)}.Packages.xz").write_bytes(index)
    forged["experiment"]["sources"][0].update(sha256=sha256(index), size=len(index))
    assert "is not the main/binary-amd64/Packages.xz" in bench.verify(forged, status=1)

    bench.configure(keyring=f'"{other_key.keyring}"')
    assert "which is not in" in bench.verify(record, status=1)
