#include "common/paths.h"

#include <limits.h>
#include <pwd.h>
#include <string.h>

#include "common/fs.h"
#include "common/process.h"

/* Both are NULL in an installed program. */
static char *build_tree;
static char *source_tree;

void
paths_init(const char *program)
{
	cleanup_free char *found = process_find(program);
	cleanup_free char *real = found ? realpath(found, NULL) : NULL;

	if (!real)
		return;

	cleanup_free char *folder = path_parent(real);
	cleanup_free char *marker = path_join(folder, "labrun-srcdir");
	cleanup_buf struct buf source = { 0 };
	struct error ignored;
	if (fs_read(marker, PATH_MAX, &source, &ignored) < 0)
		return;
	build_tree = steal(folder);
	source_tree = xstrndup(buf_str(&source), strcspn(buf_str(&source), "\n"));
}

static char *
xdg_path(const char *variable, const char *below_home, const char *name)
{
	const char *base = getenv(variable);
	const char *home = getenv("HOME");
	const char *slash = *name ? "/" : "";

	if (base && base[0] == '/')
		return xasprintf("%s/labrun%s%s", base, slash, name);
	if (!home || !*home) {
		const struct passwd *user = getpwuid(getuid());

		home = user ? user->pw_dir : "";
	}
	return xasprintf("%s/%s/labrun%s%s", home, below_home, slash, name);
}

static char *
made(char *folder, struct error *err)
{
	if (fs_make_folder(folder, 0700, err) == 0)
		return folder;
	free(folder);
	return NULL;
}

char *
paths_cache(const char *folder, struct error *err)
{
	return made(xdg_path("XDG_CACHE_HOME", ".cache", folder), err);
}

char *
paths_state(const char *folder, struct error *err)
{
	return made(xdg_path("XDG_STATE_HOME", ".local/state", folder), err);
}

char *
paths_config(void)
{
	static const char system_wide[] = SYSCONFDIR "/labrun/labrun.cfg";
	cleanup_free char *own = xdg_path("XDG_CONFIG_HOME", ".config", "labrun.cfg");

	if (fs_exists(own))
		return steal(own);
	return fs_exists(system_wide) ? xstrdup(system_wide) : NULL;
}

char *
paths_data(const char *relative)
{
	const char *preferred = getenv("LABRUN_DATA_DIR");

	if (preferred && *preferred) {
		cleanup_free char *path = path_join(preferred, relative);

		if (fs_exists(path))
			return steal(path);
	}
	return path_join(source_tree ? source_tree : PKGDATADIR, relative);
}

char *
paths_program(const char *name)
{
	return path_join(build_tree ? build_tree : BINDIR, name);
}

char *
paths_library(const char *name)
{
	return path_join(build_tree ? build_tree : PKGLIBDIR, name);
}
