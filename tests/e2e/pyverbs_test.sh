# shellcheck shell=bash
# rdma-core's own test suite. What skips needs XRC, raw packets, a GPU or the like.

# The tests that must pass with rdma-core 44. Other releases have other tests, and only a count.
PINNED=$SRCDIR/tests/e2e/pyverbs_44.txt

rdma_core_release() {
	/usr/bin/python3 -c 'import pyverbs.device; print(open("/proc/self/maps").read())' |
		sed -En 's/.*libibverbs\.so\.1\.[0-9]+\.([0-9]+)\..*/\1/p' | sort -u
}

pyverbs() {
	local passed release
	/usr/bin/python3 -c 'import pyverbs' 2>/dev/null || skip "python3-pyverbs is not installed"
	[[ -d /usr/share/doc/rdma-core/tests ]] || skip "/usr/share/doc/rdma-core/tests is missing"
	run suite softnic run "${OPTIONS[@]}" -- pyverbs-suite --dev softnic0 --gid 0
	expect_match '^[0-9]+ passed, 0 failed' suite.out
	read -r passed _ < <(tail -n 1 suite.out)
	((passed >= 115)) || fail "only $passed tests passed"
	release=$(rdma_core_release)
	[[ $release ]] || fail "the release of rdma-core is unknown"
	sed -n 's/^tests\.\(.*\)\tpass$/\1/p' suite.out >passes
	((release != 44)) ||
		expect_equal "the tests that no longer pass" "$(grep -Fxvf passes "$PINNED")" ''
	# Many of its tests make a mistake on purpose.
	may_explain suite
}
TIME_LIMIT=180 add_test suite on_veth pyverbs
