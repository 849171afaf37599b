#include "runner/doctor/findings.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

static void
print(const char *verdict, const char *subject, const char *advice)
{
	cleanup_free char *heading = text_printable_line(subject);

	printf("%-5s %s\n", verdict, heading);
	while (advice && *advice) {
		size_t len = strcspn(advice, "\n");
		cleanup_buf struct buf line = { 0 };

		text_add_printable(&line, advice, len);
		printf("      %s\n", buf_str(&line));
		advice += len + (advice[len] == '\n');
	}
	fflush(stdout);
}

void
findings_add(void *findings, const char *subject, const char *advice)
{
	((struct findings *)findings)->failed += advice != NULL;
	print(advice ? "FAIL" : "ok", subject, advice);
}

void
findings_note(const char *subject, const char *advice)
{
	print("note", subject, advice);
}
