# The long forms of the tests that make test runs with a few kills.
test-kills: build simulator
	go test -count=1 -v -run TestKillsAtRandomMoments ./test/e2e -kills 200
	go test -count=1 -v -run TestKafkaLosesNoRow ./test/e2e -kafka-kills 50

.PHONY: test-kills
