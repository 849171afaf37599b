/* What "labrun iso" cannot show: several sources, threads, and files that change during a burn. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "runner/iso/write.h"
#include "tests/unit/unit.h"

#define THREADS 8
#define ROUNDS 10

static struct error err;

static void
put(const char *path, const char *text)
{
	assert_int_equal(fs_make_parent(path, 0755, &err), 0);
	assert_int_equal(fs_write(path, text, strlen(text), 0644, &err), 0);
}

/* Takes sources and places in turn. */
static void
hash_of(const char *const *pairs, char hash[SHA256_HEX])
{
	CLEANUP(disc_content_free) struct disc_content content = { 0 };

	for (; *pairs; pairs += 2)
		disc_content_add(&content, pairs[0], pairs[1]);
	assert_int_equal(disc_content_hash(&content, hash, &err), 0);
}

TEST(the_later_source_wins_and_folders_merge)
{
	char merged[SHA256_HEX];
	char expected[SHA256_HEX];

	put("under/both/a", "under");
	put("under/both/b", "under");
	put("under/was-folder/c", "under");
	put("under/was-file", "under");
	put("over/both/b", "over");
	put("over/was-folder", "over");
	put("over/was-file/d", "over");
	put("flat/top/both/a", "under");
	put("flat/top/both/b", "over");
	put("flat/top/was-folder", "over");
	put("flat/top/was-file/d", "over");
	assert_int_equal(symlink("over", "link"), 0);
	hash_of(STRINGS("flat", ""), expected);
	hash_of(STRINGS("under", "top", "link", "top"), merged);
	assert_string_equal(merged, expected);
	hash_of(STRINGS("link", "top", "under", "top"), merged);
	assert_string_not_equal(merged, expected);
}

struct burner {
	pthread_t thread;
	char hashes[ROUNDS][SHA256_HEX];
};

static void *
burn_rounds(void *context)
{
	CLEANUP(disc_content_free) struct disc_content content = { 0 };
	struct burner *burner = context;
	struct error own;

	for (int round = 0; round < ROUNDS; round++) {
		cleanup_free char *place = xasprintf("round-%d", round);
		CLEANUP(disc_release) struct disc disc = { 0 };

		disc_content_add(&content, "shared", place);
		if (disc_burn(&content, "TEST", &disc, &own) == 0)
			sha256_file(disc.path, burner->hashes[round], NULL, &own);
	}
	return NULL;
}

TEST(threads_burn_the_same_discs_side_by_side)
{
	struct burner burners[THREADS] = { 0 };

	for (int i = 0; i < 30; i++) {
		cleanup_free char *path = xasprintf("shared/%d/file-%d", i % 3, i);

		put(path, path);
	}
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&burners[i].thread, NULL, burn_rounds, &burners[i]),
				 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(burners[i].thread, NULL);
	for (int i = 0; i < THREADS * ROUNDS; i++) {
		assert_true(sha256_is_hex(burners[0].hashes[i % ROUNDS]));
		assert_string_equal(burners[i / ROUNDS].hashes[i % ROUNDS],
				    burners[0].hashes[i % ROUNDS]);
	}
}

TEST(a_held_disc_is_not_trimmed)
{
	CLEANUP(disc_content_free) struct disc_content content = { 0 };
	cleanup_json json_object *config = json_object_new_object();
	struct disc disc;

	json_set_int(config, "disc_cache_mb", 0);
	assert_int_equal(disc_burn(&content, "HELD", &disc, &err), 0);

	cleanup_free char *path = xstrdup(disc.path);
	assert_int_equal(disc_cache_trim(config, &err), 0);
	assert_true(fs_exists(path));
	disc_release(&disc);
	assert_int_equal(disc_cache_trim(config, &err), 0);
	assert_false(fs_exists(path));
}

static struct node *
scan(const char *folder)
{
	CLEANUP(disc_content_free) struct disc_content content = { 0 };

	disc_content_add(&content, folder, "");
	return tree_scan(&content, &err);
}

TEST(a_file_that_changes_after_the_scan_fails_the_burn)
{
	cleanup_close int fd = open("changing.iso", O_WRONLY | O_CREAT, 0644);
	char hash[SHA256_HEX];

	put("changing/file", "before");
	cleanup_tree struct node *root = scan("changing");
	put("changing/file", "and after");
	assert_int_equal(iso_write(root, "TEST", fd, hash, &err), -1);
	assert_contains(err.message, "changing/file changed");
}

TEST(a_stamp_from_the_instant_of_the_scan_is_not_relied_on)
{
	struct sha256 hash;

	put("young/file", "x");
	cleanup_tree struct node *root = scan("young");
	struct file_stamp *stamp = &root->children[0]->stamp;
	sha256_begin(&hash);
	stamp->changed_ns = INT64_C(1000001000000);
	assert_false(tree_add_stamps(root, 1000010, &hash));
	assert_true(tree_add_stamps(root, 1001000, &hash));
	stamp->changed_ns = INT64_C(1000000000000); /* a file system that counts whole seconds */
	assert_false(tree_add_stamps(root, 1001000, &hash));
	assert_true(tree_add_stamps(root, 1003000, &hash));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_later_source_wins_and_folders_merge),
		cmocka_unit_test(threads_burn_the_same_discs_side_by_side),
		cmocka_unit_test(a_held_disc_is_not_trimmed),
		cmocka_unit_test(a_file_that_changes_after_the_scan_fails_the_burn),
		cmocka_unit_test(a_stamp_from_the_instant_of_the_scan_is_not_relied_on),
	};
	cleanup_free char *here = realpath(".", NULL);

	setenv("XDG_CACHE_HOME", here, 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
