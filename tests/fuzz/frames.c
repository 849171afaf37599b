/* Bytes from a guest: wherever they are cut, they give the same messages, and each has a type. */
#include <stdint.h>
#include <string.h>

#include "common/link.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
read_in_pieces(const char *data, size_t size, size_t piece, struct buf *seen)
{
	struct link link;
	struct error err;

	link_init(&link, "0123456789abcdef");
	for (int i = 0; i < 3; i++)
		link_send(&link, message_new("ping"));
	for (size_t at = 0; at < size; at += piece)
		if (link_input(&link, data + at, size - at < piece ? size - at : piece, &err) < 0)
			break;
	for (struct message *message; (message = messages_take(&link.inbox));) {
		if (!json_str(message->head, "type"))
			abort();
		buf_add_str(seen, json_text(message->head));
		buf_add(seen, message->body.data, message->body.len);
		message_free(&message);
	}
	link_rewind(&link);
	link_output(&link, seen, SIZE_MAX);
	link_free(&link);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf whole = { 0 };
	cleanup_buf struct buf cut = { 0 };

	read_in_pieces((const char *)data, size, size, &whole);
	read_in_pieces((const char *)data, size, 1 + size % 13, &cut);
	if (whole.len != cut.len || memcmp(whole.data, cut.data, whole.len) != 0)
		abort();
	return 0;
}
