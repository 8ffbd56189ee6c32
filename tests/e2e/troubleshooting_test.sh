# shellcheck shell=bash
# docs/troubleshooting.md must keep up with the source.

# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"

# check_quoted_lines PAGE: fail unless the source has the words of each line that PAGE quotes.
check_quoted_lines() {
	python3 "$SRCDIR/tests/e2e/quoted_lines.py" "$1" "$(checkout)"/{wire,softnic,verbs_provider,cli}
}

quoted_lines_are_in_the_source() {
	need python3
	check_quoted_lines "$(checkout)/docs/troubleshooting.md"
}
add_test quoted-lines quoted_lines_are_in_the_source

a_reworded_line_is_noticed() {
	need python3
	printf 'softnic: QP 0xf6af6f: ibv_post_send: wr_id 1: the QP is in INIT; %s\n' \
		'sending needs RTS' 'sending requires RTS' 'sending still needs RTS' >page
	if check_quoted_lines page >report; then fail "the reworded lines passed"; fi
	expect_match '^3 quoted, 2 stale$' report
}
add_test reworded-line a_reworded_line_is_noticed

each_status_has_a_section() {
	expect_equal "the statuses with a section" \
		"$(sed -n 's/^### \(IBV_WC_\)/\1/p' "$(checkout)/docs/troubleshooting.md" | sort | xargs)" \
		"$(grep -rhoE '\bIBV_WC_\w+_ERR\b' --include='*.c' "$(checkout)/softnic" | sort -u | xargs)"
}
add_test statuses each_status_has_a_section
