#include "runner/packages/wheels.h"

#include <ctype.h>
#include <string.h>

#include "common/cancel.h"
#include "common/fs.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/process.h"
#include "common/text.h"
#include "runner/packages/store.h"

#define PIP_TIMEOUT_MS 3600000
#define FILE_NAME_MAX 240
#define ERROR_TAIL 1200

/* NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl */
bool
wheel_is_well_formed(json_object *wheel)
{
	const char *file = json_str_or(wheel, "file", "");
	int dashes = 0;

	for (const char *c = file; *c; c++) {
		if (!isalnum((unsigned char)*c) && !strchr("._-+!", *c))
			return false;
		if (*c == '-' && !isalnum((unsigned char)c[1]))
			return false;
		dashes += *c == '-';
	}
	return isalnum((unsigned char)*file) && (dashes == 4 || dashes == 5) &&
	       text_ends(file, ".whl") && strlen(file) <= FILE_NAME_MAX &&
	       sha256_is_hex(json_str(wheel, "sha256"));
}

/* In the environment, as other users can read a command line, and a URL may hold a password. */
static void
add_pip_settings(const struct origins *origins, struct strlist *env)
{
	const char *index = json_str(origins->settings, "pip_index");
	const char *proxy = json_str(origins->settings, "proxy");

	if (index) {
		strlist_addf(env, "PIP_INDEX_URL=%s", index);
		strlist_add_all(env, STRINGS("PIP_CONFIG_FILE=/dev/null", "PIP_EXTRA_INDEX_URL",
					     "PIP_FIND_LINKS", "PIP_NO_INDEX"));
	}
	if (proxy)
		strlist_addf(env, "PIP_PROXY=%s", proxy);
	if (origins->ca_file)
		strlist_addf(env, "PIP_CERT=%s", origins->ca_file);
}

/* Returns the folder that holds the wheels. */
static char *
run_pip(const struct origins *origins, const char *requirements, bool locked, struct error *err)
{
	cleanup_free char *script = paths_data("runner/packages/data/download_wheels.py");
	cleanup_free char *folder = origins_scratch(origins, err);
	cleanup_buf struct buf errors = { .limit = 16 << 20 };
	cleanup_strlist struct strlist env = { 0 };

	if (!folder)
		return NULL;
	add_pip_settings(origins, &env);

	const struct process pip = {
		.argv = STRINGS(json_str_or(origins->settings, "python", "python3"), script,
				locked ? "locked" : "resolve"),
		.env = strlist_vector(&env),
		.folder = folder,
		.input = requirements,
		.input_len = strlen(requirements),
		.errors = &errors,
		.timeout_ms = PIP_TIMEOUT_MS,
	};
	log_info("downloading wheels with pip");

	int status = process_run(&pip, err);
	if (status < 0 || cancel_check(err) < 0)
		return NULL;
	if (status == 0)
		return path_join(folder, "wheels");
	while (text_ends(buf_str(&errors), "\n"))
		buf_truncate(&errors, errors.len - 1);
	error_set(err, "pip could not get wheels for the guest's Python and platform:\n%s",
		  buf_str(&errors) + (errors.len > ERROR_TAIL ? errors.len - ERROR_TAIL : 0));
	return NULL;
}

static json_object *
fetch(const struct origins *origins, const char *requirements, bool locked, struct error *err)
{
	cleanup_free char *folder = run_pip(origins, requirements, locked, err);
	cleanup_json json_object *wheels = json_object_new_array();
	cleanup_strlist struct strlist names = { 0 };

	if (!folder || fs_list(folder, &names, err) < 0)
		return NULL;
	for (size_t i = 0; i < names.count; i++) {
		cleanup_free char *path = path_join(folder, names.items[i]);
		json_object *wheel = json_append(wheels, json_object_new_object());
		char sha256[SHA256_HEX];
		uint64_t size;

		if (sha256_file(path, sha256, &size, err) < 0)
			return NULL;
		json_set_str(wheel, "file", names.items[i]);
		json_set_str(wheel, "sha256", sha256);
		json_set_int(wheel, "size", (int64_t)size);
		if (!wheel_is_well_formed(wheel)) {
			error_set(err, "pip fetched %s, which is not a wheel", names.items[i]);
			return NULL;
		}
		if (store_adopt(STORE_WHEELS, path, sha256, err) < 0)
			return NULL;
	}
	return steal(wheels);
}

json_object *
wheels_resolve(const struct origins *origins, json_object *requirements, struct error *err)
{
	cleanup_buf struct buf text = { 0 };

	json_each (line, requirements)
		buf_printf(&text, "%s\n", json_as_str(line));
	return text.len ? fetch(origins, text.data, false, err) : json_object_new_array();
}

int
wheels_download(const struct origins *origins, json_object *wheels, struct error *err)
{
	cleanup_buf struct buf text = { 0 };

	json_each (wheel, wheels) {
		const char *file = json_str(wheel, "file");
		const char *version = strchr(file, '-') + 1;

		if (!store_has(STORE_WHEELS, json_str(wheel, "sha256")))
			buf_printf(&text, "%.*s==%.*s --hash=sha256:%s\n", (int)strcspn(file, "-"),
				   file, (int)strcspn(version, "-"), version,
				   json_str(wheel, "sha256"));
	}
	if (!text.len)
		return 0;

	cleanup_json json_object *fetched = fetch(origins, text.data, true, err);
	if (!fetched)
		return -1;
	json_each (wheel, wheels)
		if (!store_has(STORE_WHEELS, json_str(wheel, "sha256")))
			return error_set(err, "the index has no %s with the locked SHA-256",
					 json_str(wheel, "file"));
	return 0;
}
