#include "common/spending.h"

#include <sqlite3.h>

#include "common/fs.h"
#include "common/paths.h"

static const char query[] =
	"SELECT day, run, model, count(*), sum(tokens), total(pico), total(pico * (state != ?2))"
	" FROM calls WHERE day >= ?1 GROUP BY day, run, model ORDER BY day, min(id)";

char *
spending_path(struct error *err)
{
	cleanup_free char *folder = paths_state("", err);

	return folder ? path_join(folder, "ledger.sqlite") : NULL;
}

static int
add_rows(sqlite3 *db, const char *since, json_object *rows)
{
	sqlite3_stmt *select = NULL;
	int status = sqlite3_prepare_v2(db, query, -1, &select, NULL);

	if (status != SQLITE_OK)
		return -1;
	sqlite3_bind_text(select, 1, since ? since : "", -1, SQLITE_STATIC);
	sqlite3_bind_int(select, 2, CHARGE_SETTLED);
	while ((status = sqlite3_step(select)) == SQLITE_ROW) {
		json_object *row = json_append(rows, json_object_new_object());

		json_set_str(row, "day", (const char *)sqlite3_column_text(select, 0));
		json_set_str(row, "run", (const char *)sqlite3_column_text(select, 1));
		json_set_str(row, "model", (const char *)sqlite3_column_text(select, 2));
		json_set_int(row, "calls", sqlite3_column_int64(select, 3));
		json_set_int(row, "tokens", sqlite3_column_int64(select, 4));
		json_set_number(row, "usd", sqlite3_column_double(select, 5) / PICO_PER_USD);
		json_set_number(row, "reserved_usd",
				sqlite3_column_double(select, 6) / PICO_PER_USD);
	}
	sqlite3_finalize(select);
	return status == SQLITE_DONE ? 0 : -1;
}

static int
read_format(sqlite3 *db)
{
	sqlite3_stmt *select = NULL;
	int format = -1;

	if (sqlite3_prepare_v2(db, "PRAGMA user_version", -1, &select, NULL) == SQLITE_OK &&
	    sqlite3_step(select) == SQLITE_ROW)
		format = sqlite3_column_int(select, 0);
	sqlite3_finalize(select);
	return format;
}

json_object *
spending_read(const char *since, struct error *err)
{
	cleanup_json json_object *rows = json_object_new_array();
	cleanup_free char *path = spending_path(err);
	sqlite3 *db = NULL;
	int format = -1;
	int result = 0;

	if (!path)
		return NULL;
	if (!fs_exists(path))
		return steal(rows);
	if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK) {
		sqlite3_busy_timeout(db, 10000);
		format = read_format(db);
	}
	if (format > LEDGER_FORMAT)
		result = error_set(err, "%s was written by a newer labrun", path);
	else if (format < 0 || (format > 0 && add_rows(db, since, rows) < 0))
		result = error_set(err, "read the ledger %s: %s", path, sqlite3_errmsg(db));
	sqlite3_close(db);
	return result < 0 ? NULL : steal(rows);
}
