# shellcheck shell=bash
# rdma-core's own test suite. What skips needs XRC, raw packets, device memory or the like.

pyverbs() {
	local passed
	/usr/bin/python3 -c 'import pyverbs' 2>/dev/null || skip "python3-pyverbs is not installed"
	[[ -d /usr/share/doc/rdma-core/tests ]] || skip "/usr/share/doc/rdma-core/tests is missing"
	run suite softnic run "${OPTIONS[@]}" -- pyverbs-suite --dev softnic0 --gid 0
	expect_match '^[0-9]+ passed, 0 failed' suite.out
	read -r passed _ < <(tail -n 1 suite.out)
	((passed >= 115)) || fail "only $passed tests passed"
	# Many of its tests make a mistake on purpose.
	may_explain suite
}
TIME_LIMIT=180 add_test suite on_veth pyverbs
