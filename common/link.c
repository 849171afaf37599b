#include "common/link.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/encode.h"
#include "common/text.h"

#define nonsense(err, ...) error_as(err, ERROR_GUEST, __VA_ARGS__)

struct frame {
	int64_t seq;
	struct buf text;
	TAILQ_ENTRY(frame) queue;
};

struct message *
message_new(const char *type)
{
	struct message *message = xcalloc(1, sizeof(*message));

	message->head = json_object_new_object();
	json_set_str(message->head, "type", type);
	return message;
}

bool
message_is(const struct message *message, const char *type)
{
	return text_equal(json_str(message->head, "type"), type);
}

void
message_free(struct message **message)
{
	if (!*message)
		return;
	json_object_put((*message)->head);
	buf_free(&(*message)->body);
	free(steal(*message));
}

struct message *
messages_take(struct messages *messages)
{
	struct message *message = TAILQ_FIRST(messages);

	if (message)
		TAILQ_REMOVE(messages, message, queue);
	return message;
}

static void
drop_through(struct link *link, int64_t seq)
{
	struct frame *next;

	for (struct frame *frame = TAILQ_FIRST(&link->outbox); frame && frame->seq <= seq;
	     frame = next) {
		next = TAILQ_NEXT(frame, queue);
		if (link->unsent == frame)
			link->unsent = next;
		TAILQ_REMOVE(&link->outbox, frame, queue);
		link->outbox_bytes -= frame->text.len;
		buf_free(&frame->text);
		free(frame);
	}
}

static void
begin_session(struct link *link, const char *session)
{
	struct message *message;

	drop_through(link, INT64_MAX);
	while ((message = messages_take(&link->inbox)))
		message_free(&message);
	message_free(&link->partial);
	link->queued = link->sent = link->acknowledged = link->received = 0;
	memcpy(link->former, link->session, sizeof(link->former));
	snprintf(link->session, sizeof(link->session), "%s", session);
}

void
link_init(struct link *link, const char *session)
{
	*link = (struct link){ .follows = !session, .line.limit = LINK_FRAME_MAX };
	TAILQ_INIT(&link->outbox);
	TAILQ_INIT(&link->inbox);
	begin_session(link, session ? session : "");
}

void
link_free(struct link *link)
{
	begin_session(link, "");
	buf_free(&link->line);
}

void
link_send(struct link *link, struct message *message)
{
	static const size_t closing = sizeof(",\"more\":true,\"data\":\"\"}\n");
	size_t done = 0;
	bool first = true;

	for (; first || done < message->body.len; first = false) {
		struct frame *frame = xcalloc(1, sizeof(*frame));
		struct buf *text = &frame->text;

		frame->seq = ++link->queued;
		buf_printf(text, "{\"session\":\"%s\",\"seq\":%" PRId64, link->session, frame->seq);
		if (first)
			buf_printf(text, ",\"head\":%s", json_text(message->head));

		size_t used = text->len + closing;
		size_t len = used < LINK_FRAME_MAX ? (LINK_FRAME_MAX - used) / 4 * 3 : 0;
		if (len < message->body.len - done)
			buf_add_str(text, ",\"more\":true");
		else
			len = message->body.len - done;
		buf_add_str(text, ",\"data\":\"");
		base64_encode(text, buf_str(&message->body) + done, len);
		buf_add_str(text, "\"}\n");
		done += len;

		TAILQ_INSERT_TAIL(&link->outbox, frame, queue);
		link->outbox_bytes += text->len;
		if (!link->unsent)
			link->unsent = frame;
	}
	message_free(&message);
}

void
link_output(struct link *link, struct buf *out, size_t max)
{
	/* The first line break ends whatever an earlier carrier left half written. */
	buf_printf(out, "\n{\"session\":\"%s\",\"ack\":%" PRId64 "}\n", link->session,
		   link->received);
	link->owes_ack = false;
	for (; link->unsent && out->len + link->unsent->text.len <= max;
	     link->unsent = TAILQ_NEXT(link->unsent, queue)) {
		buf_add(out, link->unsent->text.data, link->unsent->text.len);
		link->sent = link->unsent->seq;
	}
}

void
link_rewind(struct link *link)
{
	link->unsent = TAILQ_FIRST(&link->outbox);
	link->sent = link->acknowledged;
}

static int
take_ack(struct link *link, int64_t ack, struct error *err)
{
	if (ack < 0 || ack > link->queued)
		return nonsense(err, "an acknowledgement of a frame that was never sent");
	if (ack > link->acknowledged)
		link->acknowledged = ack;
	drop_through(link, ack);
	return 0;
}

static int
take_data(struct link *link, json_object *frame, struct error *err)
{
	int64_t seq = json_int(frame, "seq", 0);
	json_object *head = json_get(frame, "head");
	const char *data = json_str(frame, "data");

	if (seq < 1 || !data)
		return nonsense(err, "a frame with no number or no data");
	link->owes_ack = true;
	link->saw_gap |= seq > link->received + 1;
	if (seq != link->received + 1)
		return 0;
	if (link->partial ? head != NULL : !json_str(head, "type"))
		return nonsense(err, "a frame that neither starts a message nor continues one");
	if (!link->partial) {
		link->partial = xcalloc(1, sizeof(*link->partial));
		link->partial->head = json_object_get(head);
		link->partial->body.limit = LINK_BODY_MAX;
	}
	if (!base64_decode(&link->partial->body, data, strlen(data))) {
		if (link->partial->body.overflow)
			return nonsense(err, "a message over the limit of %d bytes", LINK_BODY_MAX);
		return nonsense(err, "a frame whose data is not base64");
	}
	link->received = seq;
	if (!json_flag(frame, "more", false)) {
		TAILQ_INSERT_TAIL(&link->inbox, link->partial, queue);
		link->partial = NULL;
	}
	return 0;
}

static int
take_line(struct link *link, struct error *err)
{
	cleanup_json json_object *frame = json_parse(buf_str(&link->line), link->line.len, err);
	const char *session = json_str(frame, "session");

	/* Until the session's first frame, the carrier may hold the end of an older one. */
	if (!session || strlen(session) != LINK_SESSION_SIZE - 1 ||
	    strspn(session, "0123456789abcdef") != LINK_SESSION_SIZE - 1)
		return link->heard && !link->follows ? nonsense(err, "a line that is no frame") : 0;
	if (strcmp(session, link->session) != 0) {
		if (!link->follows || strcmp(session, link->former) == 0)
			return 0;
		begin_session(link, session);
	}
	link->heard = true;
	if (json_get(frame, "ack"))
		return take_ack(link, json_int(frame, "ack", -1), err);
	return take_data(link, frame, err);
}

int
link_input(struct link *link, const char *bytes, size_t len, struct error *err)
{
	while (len) {
		const char *end = memchr(bytes, '\n', len);
		size_t part = end ? (size_t)(end - bytes) : len;

		if (!buf_add(&link->line, bytes, part)) {
			buf_truncate(&link->line, 0);
			return nonsense(err, "a frame over the limit of %d bytes", LINK_FRAME_MAX);
		}
		if (!end)
			break;
		int result = link->line.len ? take_line(link, err) : 0;
		buf_truncate(&link->line, 0);
		if (result < 0)
			return -1;
		bytes += part + 1;
		len -= part + 1;
	}
	return 0;
}
