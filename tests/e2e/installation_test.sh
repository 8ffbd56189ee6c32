# shellcheck shell=bash
# What make install puts beside the programs: man pages, completion and the manual.

# shellcheck disable=SC2016 # a variable of make
SOURCE=$(make -s -C "$BUILD" -o Makefile --eval 'source: ; @echo "$(abs_top_srcdir)"' source)

make_here() {
	make -s -C "$BUILD" -o Makefile "$@"
}

# The folders are unlike the configured ones, and the prefix is moved afterwards.
installs_and_uninstalls() {
	make_here install DESTDIR="$PWD/staged" prefix=/opt/rdma >make.out
	cp -R staged/opt/rdma moved
	ls moved/share/{man/man1/softnic{,-decode}.1,man/man7/fi_softnic.7} \
		moved/share/bash-completion/completions/softnic
	cmp "$SOURCE/README.md" moved/share/doc/softnic/README.md
	diff -r -x '*~' "$SOURCE/docs" moved/share/doc/softnic/docs
	ls moved/share/doc/softnic/{examples/first_exchange.c,pcap_samples/first-exchange.pcap}
	make_here uninstall DESTDIR="$PWD/staged" prefix=/opt/rdma >>make.out
	expect_equal "what is left" "$(find staged ! -type d -o -name '*softnic*')" ''
	run doctor moved/bin/softnic doctor
	expect_match '^ok +device ' doctor.out
}
add_test uninstall installs_and_uninstalls

versions_agree() {
	run version softnic --version
	expect_equal "the package" "$(sed 's/[()]//g; s/ [^ ]*;.*//; q' "$SOURCE/debian/changelog")" \
		"$(<version.out)"
}
add_test version versions_agree

## Man pages

# page_has PAGE WORD...: it is set without a warning, and names each word.
page_has() {
	local word
	need groff
	(($# > 3)) || fail "only these words were found to look for: ${*:2}"
	groff -man -ww -Tascii -P-cbou "$SOURCE/man/$1" >page.txt 2>groff.err
	expect_count 0 '' groff.err
	for word in "${@:2}"; do expect_match "(^|[^a-zA-Z-])$word([^a-zA-Z_-]|$)" page.txt; done
}

subcommands() {
	softnic --help | grep -oP '^    \K[a-z]+' | sort -u
}

options_of() {
	softnic "$1" --help | grep -oE -- '--[a-z][a-z-]*' | sort -u
}

main_page() {
	local name words=()
	for name in $(subcommands); do
		words+=("softnic $name")
		[[ $name == decode ]] || mapfile -t -O "${#words[@]}" words < <(options_of "$name")
	done
	page_has softnic.1 "${words[@]}"
}
add_test man/softnic main_page

# shellcheck disable=SC2046 # a word each
decode_page() { page_has softnic-decode.1 $(options_of decode); }
add_test man/softnic-decode decode_page

provider_page() {
	need_part libfabric
	need fi_info
	run info softnic run -- fi_info -e
	# shellcheck disable=SC2046 # a word each
	page_has fi_softnic.7 $(grep -aoE 'FI_SOFTNIC_[A-Z_]+' info.out)
}
add_test man/fi_softnic provider_page

## Completion

# offered WORD...: what Tab offers for the last word, sorted, on one line.
offered() (
	set +e
	trap - ERR
	COMP_WORDS=(softnic "$@") COMP_CWORD=$#
	# shellcheck source=completion/softnic
	source "$SOURCE/completion/softnic"
	_softnic softnic "${COMP_WORDS[-1]#=}"
	printf '%s\n' "${COMPREPLY[@]}" | sort -u | xargs
)

# offers WANTED WORD...
offers() {
	expect_equal "the completion of '${*:2}'" "$(offered "${@:2}")" "$1"
}

completes() {
	touch some.pcap
	offers "$({ subcommands; printf '%s\n' --help --version help; } | sort | xargs)" ''
	offers 'decode demo' help de
	offers '--help --host --pid' fault -
	offers all fault --host ''
	offers 'decode demo' de
	offers '--pcap --pcap-limit --pkeys --port --profile' run --p
	offers '--packets --port --problem' decode some.pcap --p
	offers '--help --json' status -
	offers echo exercise ec
	offers --solution exercise echo --s
	offers 'auto sockets uring' run --quiet --io ''
	offers 'auto udp' env --link =
	offers udp env --link = u
	offers ecn,pfc lab --network ecn,p
	offers lo doctor --netdev lo
	offers 'efa efa-no-rdma efa-no-write' demo --profile e
	offers '--link --list' demo --li
	offers 'rdma-cm read rnr' demo --seed 1 r
	offers '' run --port ''
	offers some.pcap run --pcap so
	offers some.pcap decode so
	offers --verbose run --fault drop = 2% --verb
	offers softnic run --port 5000 -- softni
	offers softnic doctor softni
	offers '--help --hosts' lab --h
	offers softnic lab --hosts 3 softni
	offers softnic on h2 softni
	offers '' on h
	offers '' run ls --verb
	offers some.pcap run ls so
}
add_test completion completes
