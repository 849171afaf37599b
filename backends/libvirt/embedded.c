#include "backends/libvirt/embedded.h"

#include <errno.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "backends/libvirt/qemu.h"
#include "common/fs.h"
#include "common/process.h"
#include "common/text.h"

#define ROOTS_MAX 1000
#define EMULATOR SYSTEM_CACHE "/qemu-system-x86_64"
#define SCRIPT_MAX 8192
#define PID_FOLDER "run/qemu"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(virConnectPtr) connection;
static char *root;

void
embedded_set_environment(void)
{
	/* Its log would go to standard error. Its errors reach us anyway. */
	setenv("LIBVIRT_LOG_OUTPUTS", "4:file:/dev/null", 0);
	/*
	 * These modules are not needed. Loading one makes libvirt think that it has been upgraded,
	 * so each process would probe QEMU twice.
	 */
	setenv("LIBVIRT_STORAGE_FILE_DIR", "/nonexistent", 0);
}

int
embedded_account(struct account *account, struct labrun_call *call)
{
	/* libvirt refuses to start as root without the account that it was built for. */
	static const char *const names[] = { "libvirt-qemu", "qemu" };
	struct passwd entry;
	struct passwd *found = NULL;
	char room[4096];

	*account = (struct account){ geteuid(), getegid() };
	if (account->uid != 0)
		return 0;
	for (size_t i = 0; i < COUNT_OF(names) && !found; i++)
		getpwnam_r(names[i], &entry, room, sizeof(room), &found);
	if (!found || found->pw_uid == 0)
		return call_fail(
			call, LABRUN_NEVER,
			"QEMU must not run as root, and its account is missing. Run labrun as "
			"another user, or run: useradd --system --user-group --no-create-home "
			"--shell /usr/sbin/nologin libvirt-qemu");
	/* Its first group may be kvm, whose other members are not to read the discs. */
	struct group group;
	struct group *own = NULL;
	char group_room[4096];
	getgrnam_r(found->pw_name, &group, group_room, sizeof(group_room), &own);
	*account = (struct account){ found->pw_uid, own ? own->gr_gid : found->pw_gid };
	return 0;
}

/*
 * Sockets lie deep in a root, and a socket's path has 108 bytes, so the cache will not do. Nor will
 * $XDG_RUNTIME_DIR, which goes when the user logs out.
 */
static char *
roots_folder(void)
{
	return geteuid() == 0 ? xstrdup("/run/labrun-libvirt")
			      : xasprintf("/tmp/labrun-%ju", (uintmax_t)geteuid());
}

/* Anyone could have made a folder of this name in /tmp first. */
static bool
is_ours(const char *folder)
{
	struct stat info;

	return lstat(folder, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
	       !(info.st_mode & (S_IWGRP | S_IWOTH));
}

/* QEMU's user may pass through it, whatever the umask. */
static int
make_passage(const char *folder, struct error *err)
{
	if (mkdir(folder, 0700) < 0 && errno != EEXIST)
		return error_errno(err, "make the folder %s", folder);
	if (!is_ours(folder))
		return error_set(err, "%s is not a folder of this user's alone; remove it", folder);
	return chmod(folder, geteuid() == 0 ? 0711 : 0700) < 0 ? error_errno(err, "%s", folder) : 0;
}

static char *
take_root(struct error *err)
{
	cleanup_free char *roots = roots_folder();

	if (make_passage(roots, err) < 0)
		return NULL;
	for (int number = 0; number < ROOTS_MAX; number++) {
		cleanup_free char *folder = xasprintf("%s/%d", roots, number);
		cleanup_free char *path = path_join(folder, "taken");

		if (make_passage(folder, err) < 0)
			return NULL;
		/* The descriptor stays open until the process ends. */
		int taken = fs_lock(path, FS_LOCK_TRY, err);
		if (taken != FS_LOCK_BUSY)
			return taken < 0 ? NULL : steal(folder);
	}
	error_set(err, "%d labrun processes are using libvirt already", ROOTS_MAX);
	return NULL;
}

static int
end_qemu(const char *folder, const char *vm, struct labrun_call *call)
{
	cleanup_free char *pid_file = xasprintf("%s/" PID_FOLDER "/%s.pid", folder, vm);

	return qemu_end(pid_file, vm, SIGKILL, call);
}

/* Keeps only what libvirt has learned about QEMU, which takes seconds to learn again. */
static int
clear_root(struct labrun_call *call)
{
	cleanup_free char *pids = path_join(root, PID_FOLDER);
	cleanup_strlist struct strlist files = { 0 };
	struct error err;

	fs_list(pids, &files, &err);
	for (size_t i = 0; i < files.count; i++) {
		cleanup_free char *vm = xstrndup(files.items[i], strcspn(files.items[i], "."));

		if (text_ends(files.items[i], ".pid") && end_qemu(root, vm, call) < 0)
			return -1;
	}
	for (const char *const *name = STRINGS("etc", "log", "lib", "run", "cache"); *name;
	     name++) {
		cleanup_free char *folder = path_join(root, *name);

		if ((!text_equal(*name, "cache") && fs_remove(folder, &err) < 0) ||
		    make_passage(folder, &err) < 0)
			return call_fail_error(call, &err);
	}
	return 0;
}

/*
 * libvirt's labels, namespaces and cgroups need its daemon's set-up. QEMU keeps its seccomp filter,
 * and has no capabilities.
 */
static int
write_settings(const struct account *account, struct labrun_call *call)
{
	cleanup_free char *path = path_join(root, "etc/qemu.conf");
	cleanup_free char *text = xasprintf("stdio_handler = \"file\"\n"
					    "user = \"+%ju\"\n"
					    "group = \"+%ju\"\n"
					    "dynamic_ownership = 0\n"
					    "remember_owner = 0\n"
					    "security_driver = \"none\"\n"
					    "namespaces = [ ]\n"
					    "cgroup_controllers = [ ]\n"
					    "seccomp_sandbox = 1\n",
					    (uintmax_t)account->uid, (uintmax_t)account->gid);
	struct error err;

	return fs_write(path, text, strlen(text), 0600, &err) < 0 ? call_fail_error(call, &err) : 0;
}

/*
 * As root, libvirt lets the QEMU that it probes open any file. If /dev/kvm is closed to QEMU's
 * user, it then distrusts its findings and probes again, for seconds, before each call. So QEMU is
 * started through a script that gives that right up. libvirt probes anew when the script changes,
 * which is why the script holds the time of QEMU's last upgrade.
 */
static int
write_emulator(struct labrun_call *call)
{
	cleanup_free char *qemu = process_find("qemu-system-x86_64");
	cleanup_buf struct buf old = { 0 };
	struct error err;
	struct stat info;

	if (!qemu || strchr(qemu, '\'') || stat(qemu, &info) < 0)
		return call_fail(call, LABRUN_NEVER,
				 "QEMU is not installed; install the package qemu-system-x86");

	cleanup_free char *script = xasprintf(
		"#!/bin/sh\n# %jd\nexec setpriv --inh-caps=-all --ambient-caps=-all '%s' \"$@\"\n",
		(intmax_t)info.st_ctime, qemu);
	if (fs_read(EMULATOR, SCRIPT_MAX, &old, &err) == 0 && text_equal(old.data, script) &&
	    access(EMULATOR, X_OK) == 0)
		return 0;
	if (make_passage(SYSTEM_CACHE, &err) < 0 ||
	    fs_replace(EMULATOR, script, strlen(script), 0755, &err) < 0 ||
	    (chmod(EMULATOR, 0755) < 0 && error_errno(&err, EMULATOR) < 0))
		return call_fail_error(call, &err);
	return 0;
}

const char *
embedded_emulator(void)
{
	return geteuid() == 0 ? EMULATOR : NULL;
}

static int
start_driver(struct labrun_call *call)
{
	struct account account;
	struct error err;

	if (embedded_account(&account, call) < 0)
		return -1;
	if (!root && !(root = take_root(&err)))
		return call_fail_error(call, &err);
	if (clear_root(call) < 0 || write_settings(&account, call) < 0 ||
	    (embedded_emulator() && write_emulator(call) < 0))
		return -1;

	cleanup_free char *uri = xasprintf("qemu:///embed?root=%s", root);
	connection = virConnectOpen(uri);
	if (!connection)
		return call_fail_libvirt(
			call, LABRUN_NEVER,
			"start libvirt's QEMU driver (the package libvirt-daemon-driver-qemu)");
	return 0;
}

virConnectPtr
embedded_connect(struct labrun_call *call)
{
	pthread_mutex_lock(&lock);
	if (connection || start_driver(call) == 0)
		virConnectRef(connection);
	pthread_mutex_unlock(&lock);
	return connection;
}

virConnectPtr
embedded_connection(void)
{
	return connection;
}

char *
embedded_pid_file(const char *vm)
{
	return xasprintf("%s/" PID_FOLDER "/%s.pid", root, vm);
}

int
embedded_purge(const char *vm, struct labrun_call *call)
{
	cleanup_free char *roots = roots_folder();
	cleanup_strlist struct strlist numbers = { 0 };
	struct error ignored;

	if (is_ours(roots))
		fs_list(roots, &numbers, &ignored);
	for (size_t i = 0; i < numbers.count; i++) {
		cleanup_free char *folder = path_join(roots, numbers.items[i]);
		cleanup_free char *log = xasprintf("%s/log/qemu/%s.log", folder, vm);

		if (end_qemu(folder, vm, call) < 0)
			return -1;
		unlink(log);
	}
	return 0;
}
