# Copies a manual page. "@COMMANDS@" and "@OPTIONS@" become what the program's --help says.

function roff(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return text ~ /^[.']/ ? "\\&" text : text
}

function fail(help) {
	print "no output from " help >"/dev/stderr"
	exit 1
}

# "  --name VALUE  what it does". The two that every command takes are told once, in the page.
function option(line, common,    words) {
	if (!common && line ~ /^  --(config|help) /)
		return
	match(line, /^  --[a-z0-9-]+( ([A-Z]|[a-z]+\|)[^ ]*)?/)
	split(substr(line, 1, RLENGTH), words, " ")
	line = substr(line, RLENGTH + 1)
	sub(/^ +/, "", line)
	printf ".TP\n\\fB%s\\fR%s\n%s\n", roff(words[1]),
		words[2] == "" ? "" : " \\fI" roff(words[2]) "\\fR", roff(line)
}

function options(help,    line, found) {
	while ((help | getline line) > 0)
		if (line ~ /^  --/) {
			option(line, 1)
			found = 1
		}
	if (!found)
		fail(help)
}

function command(name,    help, line, count, gap) {
	help = program " " name " --help"
	while ((help | getline line) > 0) {
		if (++count == 1) {
			sub(/^usage: /, "", line)
			sub(/ \[OPTION\]\.\.\.$/, "", line)
			print ".SS " roff(line)
		} else if (line ~ /^  --/) {
			option(line, 0)
		} else if (line != "" && line != "Options:") {
			print (gap ? ".PP\n" : "") roff(line)
		}
		gap = line == "" && count > 2
	}
	if (close(help) || !count)
		fail(help)
}

function commands(help,    line, found) {
	while ((help | getline line) > 0)
		if (sub(/^  /, "", line)) {
			sub(/  .*/, "", line)
			command(line)
			found = 1
		}
	if (!found)
		fail(help)
}

$0 == "@COMMANDS@" { commands(program " --help"); next }
$0 == "@OPTIONS@" { options(program " --help"); next }
{ print }
