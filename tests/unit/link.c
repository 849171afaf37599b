#include "common/link.h"
#include "tests/unit/unit.h"

#define SESSION "0123456789abcdef"

static struct link runner;
static struct link guest;
static unsigned seed;

static size_t
below(size_t bound)
{
	return (size_t)rand_r(&seed) % bound;
}

static int
connect_both(void **state)
{
	(void)state;
	link_init(&runner, SESSION);
	link_init(&guest, NULL);
	return 0;
}

static int
free_both(void **state)
{
	(void)state;
	link_free(&runner);
	link_free(&guest);
	return 0;
}

static void
send_numbered(struct link *link, int64_t number, size_t len)
{
	struct message *message = message_new("test");

	json_set_int(message->head, "number", number);
	json_set_int(message->head, "len", (int64_t)len);
	for (size_t i = 0; i < len; i++)
		buf_add_char(&message->body, (char)(i * 7 + (size_t)number));
	link_send(link, message);
}

/* Takes all that has come, and checks that it continues from *next. */
static void
expect_numbered(struct link *link, int64_t *next)
{
	for (struct message *message; (message = messages_take(&link->inbox)); ++*next) {
		assert_int_equal(json_int(message->head, "number", -1), *next);
		assert_int_equal(message->body.len, json_int(message->head, "len", -1));
		for (size_t i = 0; i < message->body.len; i++)
			if (message->body.data[i] != (char)(i * 7 + (size_t)*next))
				fail_msg("byte %zu of message %d differs", i, (int)*next);
		message_free(&message);
	}
}

static void
deliver(struct link *to, const struct buf *bytes)
{
	struct error err;

	for (size_t at = 0, len; at < bytes->len; at += len) {
		len = 1 + below(bytes->len - at);
		assert_int_equal(link_input(to, bytes->data + at, len, &err), 0);
	}
}

/* One exchange over a carrier that loses, repeats and delays. */
static void
carry(struct link *from, struct link *to, struct buf *delayed)
{
	cleanup_buf struct buf bytes = { 0 };
	size_t fate = below(6);

	if (below(3) == 0)
		link_rewind(from);
	link_output(from, &bytes, 45000);
	assert_true(bytes.len <= 45000);
	if (fate == 0)
		buf_add(delayed, bytes.data, bytes.len);
	for (size_t copies = fate / 2; copies; copies--)
		deliver(to, &bytes);
	if (fate == 5) {
		deliver(to, delayed);
		buf_free(delayed);
	}
}

TEST(messages_arrive_once_and_in_order_over_a_bad_carrier)
{
	static const size_t sizes[] = { 0, 1, 2, 3, 32900, 33000, 100000 };
	cleanup_buf struct buf delayed_down = { 0 };
	cleanup_buf struct buf delayed_up = { 0 };
	int64_t at_guest = 0;
	int64_t at_runner = 0;

	seed = 1;
	for (int i = 0; i < 40; i++)
		send_numbered(&runner, i, sizes[below(COUNT_OF(sizes))]);
	for (int turn = 0; at_runner < 40 || guest.outbox_bytes; turn++) {
		int64_t answered = at_guest;

		assert_true(turn < 5000);
		carry(&runner, &guest, &delayed_down);
		expect_numbered(&guest, &at_guest);
		while (answered < at_guest)
			send_numbered(&guest, answered++, sizes[below(COUNT_OF(sizes))]);
		carry(&guest, &runner, &delayed_up);
		expect_numbered(&runner, &at_runner);
	}
	assert_int_equal(runner.outbox_bytes, 0);
}

TEST(a_new_session_forgets_the_old_one_for_good)
{
	cleanup_buf struct buf old = { 0 };
	cleanup_buf struct buf fresh = { 0 };
	int64_t next = 0;

	send_numbered(&runner, 0, 5);
	link_output(&runner, &old, SIZE_MAX);
	deliver(&guest, &old);
	expect_numbered(&guest, &next);
	send_numbered(&guest, 0, 5);

	link_free(&runner);
	link_init(&runner, "fedcba9876543210");
	send_numbered(&runner, 1, 5);
	buf_add_str(&fresh, "{\"session\":\"half a li");
	link_output(&runner, &fresh, SIZE_MAX);
	deliver(&guest, &fresh);
	deliver(&guest, &old);
	expect_numbered(&guest, &next);
	assert_int_equal(next, 2);
	assert_int_equal(guest.outbox_bytes, 0);
	assert_string_equal(guest.session, "fedcba9876543210");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			messages_arrive_once_and_in_order_over_a_bad_carrier, connect_both,
			free_both),
		cmocka_unit_test_setup_teardown(a_new_session_forgets_the_old_one_for_good,
						connect_both, free_both),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
