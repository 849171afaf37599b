/* A grant's transcript.jsonl: a line for each request. */
#ifndef LABRUN_RELAY_TRANSCRIPT_H
#define LABRUN_RELAY_TRANSCRIPT_H

#include "relay/dialect.h"

struct transcript {
	char *path;
	int64_t lines;
	int64_t size;
	int64_t unpaid_lines; /* of requests that cost nothing */
	int64_t unpaid_size;
	char *fault; /* why a line is missing; or NULL */
};

/* All is borrowed, and any pointer but the dialect may be NULL. */
struct transcript_line {
	int64_t started_wall_ms;
	int64_t took_ms;
	const char *dialect, *method, *path, *model;
	bool stream;
	const char *request; /* valid JSON, on one line */
	int status;
	const char *content_type;
	const struct buf *response;
	const struct refusal *refusal;
	const struct usage *usage;
	bool paid;
	int64_t pico;
	int64_t output_limit; /* as it was sent; negative if nothing was */
	const char *fault;
};

/* Takes up the file where a relay that died left it, without its last line if that is partial. */
void transcript_resume(struct transcript *transcript);
/* Writes the whole line, or nothing and sets the fault. */
void transcript_append(struct transcript *transcript, const struct transcript_line *line);

#endif
