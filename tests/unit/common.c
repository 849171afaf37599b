/* The small parts of common/. */
#include <openssl/evp.h>
#include <signal.h>

#include "common/encode.h"
#include "common/fs.h"
#include "common/json.h"
#include "common/process.h"
#include "common/text.h"
#include "tests/unit/unit.h"

TEST(base64_agrees_with_openssl)
{
	unsigned char bytes[9000];
	unsigned char expected[12001];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (unsigned char)(i * 131 + i / 256);
	for (size_t len = 0; len <= sizeof(bytes); len += len < 8 ? 1 : 1021) {
		cleanup_buf struct buf text = { 0 };
		cleanup_buf struct buf back = { 0 };

		EVP_EncodeBlock(expected, bytes, (int)len);
		base64_encode(&text, bytes, len);
		assert_string_equal(text.data, (char *)expected);
		assert_true(base64_decode(&back, text.data, text.len));
		assert_int_equal(back.len, len);
		assert_memory_equal(back.data, bytes, len);
	}
}

TEST(a_buffer_stops_at_its_limit)
{
	cleanup_buf struct buf buf = { .limit = 4 };

	assert_true(buf_add_str(&buf, "abc"));
	assert_false(buf_add_str(&buf, "de"));
	assert_true(buf.overflow);
	assert_string_equal(buf.data, "abcd");
}

TEST(text_cannot_steer_a_terminal)
{
	cleanup_free char *line =
		text_printable_line("\033[2J\xc2\x9b \xe2\x80\xae \xc0\x80 \xc3\xa4\n");

	assert_string_equal(line, "\\x1b[2J\\xc2\\x9b \\xe2\\x80\\xae \\xc0\\x80 \xc3\xa4\\x0a");
	assert_false(text_is_utf8("\xed\xa0\x80", 3));
}

TEST(json_is_one_bounded_value)
{
	cleanup_buf struct buf deep = { 0 };
	struct error err;

	assert_null(json_parse("{} {}", 5, &err));
	assert_null(json_parse("{}\0x", 4, &err));
	assert_null(json_parse("[\"\xff\"]", 5, &err));
	for (int i = 0; i <= JSON_DEPTH_MAX; i++)
		buf_add_char(&deep, '[');
	assert_null(json_parse(deep.data, deep.len, &err));
	assert_contains(err.message, "deeper than the limit of 128");
}

TEST(a_path_is_inside_only_if_it_cannot_leave)
{
	for (const char *const *path = STRINGS("", ".", "..", "/a", "a/", "a//b", "a/../b"); *path;
	     path++)
		assert_false(path_is_inside(*path));
	assert_true(path_is_inside("a/.../.b/..c"));
}

TEST(removing_a_tree_follows_no_link)
{
	struct error err;

	assert_int_equal(fs_make_folder("kept/inner", 0755, &err), 0);
	assert_int_equal(fs_make_folder("doomed/closed", 0755, &err), 0);
	assert_int_equal(symlink("../../kept", "doomed/closed/link"), 0);
	assert_int_equal(chmod("doomed/closed", 0), 0);
	assert_int_equal(fs_remove("doomed", &err), 0);
	assert_false(fs_exists("doomed"));
	assert_true(fs_is_folder("kept/inner"));
	assert_int_equal(fs_remove("kept", &err), 0);
}

TEST(a_program_takes_and_gives_more_than_a_pipe_holds)
{
	cleanup_buf struct buf output = { 0 };
	cleanup_free char *input = xcalloc(1, 3 << 20);
	struct process cat = {
		.argv = STRINGS("cat"), .input = input, .input_len = 3 << 20, .output = &output
	};
	struct error err;

	assert_int_equal(process_run(&cat, &err), 0);
	assert_int_equal(output.len, 3 << 20);
}

TEST(a_program_that_fails_or_hangs_is_named)
{
	struct process failing = { .argv = STRINGS("sh", "-c", "echo $WHY >&2; exit 3"),
				   .env = STRINGS("WHY=no") };
	struct error err;

	assert_int_equal(process_check(&failing, &err), -1);
	assert_string_equal(err.message, "sh ended with status 3: no");
	assert_int_equal(
		process_run(&(struct process){ .argv = STRINGS("sleep", "999"), .timeout_ms = 50 },
			    &err),
		-1);
	assert_contains(err.message, "sleep did not end within");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(base64_agrees_with_openssl),
		cmocka_unit_test(a_buffer_stops_at_its_limit),
		cmocka_unit_test(text_cannot_steer_a_terminal),
		cmocka_unit_test(json_is_one_bounded_value),
		cmocka_unit_test(a_path_is_inside_only_if_it_cannot_leave),
		cmocka_unit_test(removing_a_tree_follows_no_link),
		cmocka_unit_test(a_program_takes_and_gives_more_than_a_pipe_holds),
		cmocka_unit_test(a_program_that_fails_or_hangs_is_named),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
