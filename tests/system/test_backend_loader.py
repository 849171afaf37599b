"""What the plugin loader refuses, and how it says so."""

import os
import subprocess

import pytest

from harness import SOURCE

PLUGIN = r"""
#include <stdio.h>
#include <string.h>
#include "labrun-backend.h"

static int
show_settings(const struct labrun_host *host, struct labrun_traits *traits,
              struct labrun_session **session, struct labrun_call *call)
{
    const char *text;

    for (size_t i = 0; (text = host->setting(host, "values", i)); i++)
        puts(text);
    if ((text = host->path(host, "file")))
        puts(text);
    return host->refuse(host, "values", "seen", call);
}

const struct labrun_backend *
labrun_backend_entry(void)
{
    static struct labrun_backend table;
    static const char *const settings[] = { "values", "file", NULL };

    memset(&table, 1, sizeof(table));
    table.size = sizeof(table);
    table.abi = LABRUN_BACKEND_ABI;
    table.name = "mine";
    table.settings = settings;
    table.open = show_settings;
    CHANGE;
    return &table;
}
"""


def load(labrun, change=""):
    """Build the plugin with one statement more, and have labrun open it."""
    library = labrun.folder / "labrun-backend-mine.so"
    compiler = os.environ.get("CC", "cc").split()
    command = [*compiler, "-shared", "-fPIC", "-I", SOURCE / "backends", "-o", library, "-xc", "-"]
    subprocess.run(command, input=PLUGIN.replace("CHANGE", change), text=True, check=True)
    env = {"LABRUN_BACKEND_PATH": f"/nonexistent::{labrun.folder}"}
    return labrun("image", "push", "--backend", "mine", status=2, env=env)


@pytest.mark.parametrize(
    "change, words",
    [
        ("table.abi = 77", "it has ABI version 77, and this labrun needs 1"),
        ("table.size = offsetof(struct labrun_backend, remove)", "its table is too short"),
        ("table.exec_status = NULL", 'lacks the entry "exec_status"'),
        ("table.park = NULL", 'lacks the entry "park"'),
        ("table.size = offsetof(struct labrun_backend, adopt)", 'lacks the entry "adopt"'),
        ('table.name = "other"', 'has the name "other", not "mine"'),
        ("return NULL", "gave no table"),
    ],
)
def test_a_bad_table_is_refused(labrun, change, words):
    errors = load(labrun, change).stderr
    assert "labrun-backend-mine.so: " in errors and words in errors


@pytest.mark.parametrize("size", ["offsetof(struct labrun_backend, checkpoint)", "4096"])
def test_an_older_or_newer_table_is_opened(labrun, size):
    assert "backends.mine.values in the config: seen" in load(labrun, f"table.size = {size}").stderr


def test_settings_reach_the_plugin_as_text(labrun):
    config = labrun.configure(
        'backends = { mine = {\nvalues = ("a", 5000000000, 2.0, 0.5, true);\nfile = "ca.pem"; }; };'
    )
    done = load(labrun)
    assert done.stdout.split() == ["a", "5000000000", "2", "0.5", "true", f"{config.parent}/ca.pem"]
    assert 'labrun.cfg:2: "values": seen' in done.stderr


@pytest.mark.parametrize(
    "config, words",
    [
        ('backend = "libvrit";', 'no backend is named "libvrit"; did you mean "libvirt"?'),
        ('backend = "../libvirt";', "\"../libvirt\" is not a backend's name"),
        (f'backend = "{"a" * 65}";', "which has up to 64 of"),
        ("backends = { libvirt = 1; };", "this must be a group"),
        ('backends = { libvirt = { acel = "tcg"; }; };', 'did you mean "accel"?'),
        ('backends = { libvirt = { accel = "fast"; }; };', "is not one of: auto, kvm, tcg"),
        ("backends = { libvirt = { accel = { a = 1; }; }; };", "must be a string"),
        ('backends = { libvirt = { pool = "lab"; }; };', 'it needs "uri"'),
    ],
)
def test_a_bad_setting_is_named_with_its_line(labrun, config, words):
    labrun.configure(f"\n{config}\n")
    errors = labrun("image", "push", status=2).stderr
    assert "labrun.cfg:2: " in errors and words in errors
