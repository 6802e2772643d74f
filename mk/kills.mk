# The long form of the test that make test runs with 24 kills.
test-kills: build simulator
	go test -count=1 -v -run TestKillsAtRandomMoments ./test/e2e -kills 200

.PHONY: test-kills
