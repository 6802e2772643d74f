score:
	go run ./test/score
	go run ./test/score -held-out

.PHONY: score
