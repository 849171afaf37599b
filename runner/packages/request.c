#include "runner/packages/request.h"

#include <ctype.h>
#include <string.h>

#include "common/fs.h"
#include "common/sha256.h"
#include "common/text.h"
#include "runner/packages/deb.h"

#define HASH_OPTION "--hash=sha256:"

/* With no "/", ":", "@" or "$", a word is no path, URL or variable. */
static bool
is_plain_word(const char *word)
{
	if (*word == '-')
		return text_starts(word, HASH_OPTION) && sha256_is_hex(word + strlen(HASH_OPTION));
	for (; *word; word++)
		if (!isalnum((unsigned char)*word) && !strchr("._-[],<>=!~*+;()'\"", *word))
			return false;
	return true;
}

/* pip takes a name with such an ending for a file. */
static bool
names_a_file(const char *requirement)
{
	static const char *const endings[] = {
		".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz"
	};
	cleanup_free char *name = xstrndup(requirement, strcspn(requirement, " [;"));

	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (text_ends(name, endings[i]))
			return true;
	return false;
}

static bool
ends_with_hash(const struct buf *requirement)
{
	size_t len = strlen(HASH_OPTION) + SHA256_HEX - 1;

	return requirement->len > len &&
	       text_starts(requirement->data + requirement->len - len, HASH_OPTION);
}

/* Adds one line's words to a requirement. Sets *continued if a backslash ends the line. */
static int
add_words(char *line, struct buf *requirement, bool *continued, struct error *err)
{
	char *rest = NULL;

	*continued = false;
	for (char *word = strtok_r(line, " \t", &rest); word && *word != '#';
	     word = strtok_r(NULL, " \t", &rest)) {
		*continued = text_ends(word, "\\");
		word[strlen(word) - *continued] = '\0';
		if (!*word)
			continue;
		/* From the first option on, pip reads words as a shell does, and drops their
		 * quotes. */
		bool among_options = ends_with_hash(requirement);
		if (!is_plain_word(word) || (among_options && *word != '-') ||
		    (!requirement->len && (!isalnum((unsigned char)*word) || names_a_file(word))))
			return error_input(
				err,
				"\"%.80s\" is not allowed: a requirement is a name with "
				"versions, markers and --hash, and no other option, path "
				"or URL; the index is packages.pip_index in the config",
				word);
		buf_printf(requirement, "%s%s", requirement->len ? " " : "", word);
	}
	return 0;
}

int
request_parse_requirements(char *text, struct strlist *requirements, struct error *err)
{
	cleanup_buf struct buf requirement = { 0 };

	for (size_t number = 1; text; number++) {
		bool continued;

		if (add_words(strsep(&text, "\n"), &requirement, &continued, err) < 0)
			return error_wrap(err, "%zu", number);
		if (!requirement.len || (continued && text))
			continue;
		if (requirements->count == REQUEST_ITEMS_MAX)
			return error_input(err, "%zu: more than %d requirements", number,
					   REQUEST_ITEMS_MAX);
		strlist_add(requirements, requirement.data);
		buf_truncate(&requirement, 0);
	}
	return 0;
}

static bool
lies_in(const char *path, const char *folder)
{
	cleanup_free char *real_path = realpath(path, NULL);
	cleanup_free char *real_folder = realpath(folder, NULL);
	cleanup_free char *prefix = real_folder ? path_join(real_folder, "") : NULL;

	return real_path && prefix && text_starts(real_path, prefix);
}

static int
read_requirements(const struct needs *needs, bool trusted, struct strlist *requirements,
		  struct error *err)
{
	cleanup_free char *folder = path_parent(needs->lock_path);
	cleanup_buf struct buf text = { 0 };

	if (!fs_is_file(needs->pip))
		return error_input(err, "%s is not a file", needs->pip);
	if (!trusted && !lies_in(needs->pip, folder))
		return error_input(err, "%s leads out of the agent's folder", needs->pip);
	if (fs_read(needs->pip, REQUIREMENTS_FILE_MAX, &text, err) < 0)
		return error_input(err, "%s", err->message);
	text_normalise(&text);
	if (strlen(buf_str(&text)) != text.len)
		return error_input(err, "%s is not text", needs->pip);
	if (request_parse_requirements(text.data, requirements, err) < 0)
		return error_input(err, "%s:%s", needs->pip, err->message);
	return 0;
}

static int
check_packages(const struct strlist *packages, struct error *err)
{
	if (packages->count > REQUEST_ITEMS_MAX)
		return error_input(err, "more than %d packages", REQUEST_ITEMS_MAX);
	for (size_t i = 0; i < packages->count; i++) {
		const char *item = packages->items[i];
		const char *equals = strchr(item, '=');
		cleanup_free char *name = xstrndup(item, strcspn(item, "="));

		if (!deb_is_name(name) || (equals && !deb_is_version(equals + 1)))
			return error_input(err,
					   "\"%.80s\" is not a Debian package: write NAME or "
					   "NAME=VERSION, with the name in lower case",
					   item);
	}
	return 0;
}

json_object *
request_read(const struct needs *needs, bool trusted, struct error *err)
{
	cleanup_strlist struct strlist packages = { 0 };
	cleanup_strlist struct strlist requirements = { 0 };
	cleanup_free char *folder = path_parent(needs->lock_path);

	strlist_add_all(&packages, strlist_vector(&needs->packages));
	if (check_packages(&packages, err) < 0) {
		error_prefix(err, "%s", folder);
		return NULL;
	}
	if (needs->pip && read_requirements(needs, trusted, &requirements, err) < 0)
		return NULL;
	strlist_sort(&packages);
	strlist_sort(&requirements);

	json_object *request = json_object_new_object();
	json_set(request, "packages", json_new_strings(strlist_vector(&packages)));
	json_set(request, "pip", json_new_strings(strlist_vector(&requirements)));
	return request;
}
