# shellcheck shell=bash
# The manual's links resolve, and each of its command blocks has a test or a reason to have none.
# tests/interop/manual_test.sh runs most of the blocks.

# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"

# print_link_faults CHECKOUT
print_link_faults() {
	python3 "$SRCDIR/tests/e2e/manual_links.py" "$1"
}

links_resolve() {
	need python3
	print_link_faults "$(checkout)"
}
add_test links links_resolve

# shellcheck disable=SC2016 # Markdown's backquotes
wrong_links_are_found() {
	need python3
	mkdir docs
	printf '%s\n' '[a](docs/a.md#the---check-option-1) [b](docs/a.md#remark) `[c](code)`' >README.md
	printf '%s\n' '![d](gone.png) [e](https://example.org/) [f](#top)' >CHANGELOG.md
	printf '%s\n' '# The `--check` option' '```' '# remark [g](fenced)' '```' '## The --check option' >docs/a.md
	printf '%s\n' '[h](a.md#the---check-option) [i](../docs)' >docs/b.md
	! print_link_faults . >faults.out || fail "wrong links passed"
	expect_equal "the faults" "$(<faults.out)" "$(printf '%s\n' \
		'README.md: docs/a.md#remark leads to no heading' 'CHANGELOG.md: gone.png leads to no file' \
		'CHANGELOG.md: #top leads to no heading' 'README.md does not list docs/b.md')"
}
add_test wrong-links wrong_links_are_found

# print_block_faults CHECKOUT: compare the blocks of that source tree with the entries on stdin.
print_block_faults() (
	local page text block named
	local -A has_entry=()
	cd "$1" || exit
	while read -r page text; do
		named=()
		[[ ! -e $page ]] || mapfile -t named < <(list_blocks "$page" "$text")
		if ((${#named[@]} == 1)); then
			has_entry[${named[0]}]=1
		else
			echo "the entry '$text' names ${#named[@]} blocks of $page"
		fi
	done
	for page in README.md docs/*.md; do
		for block in $(list_blocks "$page"); do
			[[ ${has_entry[$block]-} ]] || echo "the block at $block has no entry"
		done
	done
)

blocks_have_entries() {
	local file files
	mapfile -t files < <(grep -lE '^\s*(TIME_LIMIT=[0-9]+ )?(add_block_test|block_is_run|block_cannot_run) ' \
		"$SRCDIR"/tests/*/*_test.sh)
	for file in "${files[@]}"; do
		BLOCK_ENTRIES=$PWD/entries "$SRCDIR/tests/harness/shell/one-test" list "$file" >/dev/null
	done
	sort -u entries | print_block_faults "$(checkout)" >faults.out
	[[ ! -s faults.out ]] || fail "tests/harness/shell/manual.sh says how to give a block an entry"
}
add_test blocks blocks_have_entries

# shellcheck disable=SC2016 # Markdown's backquotes
wrong_entries_are_found() {
	mkdir docs
	printf '```sh\n%s\n```\n' 'echo one' 'echo two' >README.md
	printf '%s\n' '```' 'output' '```' '- A step:' '  ```sh' '  echo three' '  ```' >docs/a.md
	printf '%s\n' 'README.md one' 'README.md echo' 'docs/a.md output' 'docs/b.md one' |
		print_block_faults . >faults.out
	expect_equal "the faults" "$(<faults.out)" "$(printf '%s\n' \
		"the entry 'echo' names 2 blocks of README.md" "the entry 'output' names 0 blocks of docs/a.md" \
		"the entry 'one' names 0 blocks of docs/b.md" 'the block at README.md:4 has no entry' \
		'the block at docs/a.md:5 has no entry')"
	expect_equal "the indented block" "$(print_block docs/a.md 'three$')" 'echo three'
}
add_test wrong-entries wrong_entries_are_found

# shellcheck disable=SC2016 # for the block
every_status_counts() {
	printf '%s\n' '(exit 4) &' 'true &' '(exit 3)' 'echo "status $?"' >block.sh
	run_block 3 4
	expect_equal "the output" "$(<block.out)" 'status 3'
	run_to_status 1 foreground run-block block.sh
	expect_match "the status of '.*exit 3.*' is 3" foreground.err
	run_to_status 1 background run-block block.sh 3
	expect_match "the status of 'a command in the background' is 4" background.err
	run_to_status 1 missing run-block block.sh 3 4 5
	expect_match 'no command had the status 5' missing.err
	printf '%s\n' '(exit 6) &' 'wait $!' '(exit 7) &' wait >waits.sh
	run waits run-block waits.sh 6 7
}
add_test statuses every_status_counts
