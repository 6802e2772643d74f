// Command burn is a CPU-bound job. After a warm-up it prints the rounds of work that it did,
// and their wall and CPU seconds.
package main

import (
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// The measured time holds each of the wrapper's periodic backgroundWork.
const warmUp, measured = 5 * time.Second, 30 * time.Second

// table fills a core's second-level cache, so that another process on the core costs it something.
var table [64 << 10]uint64

func work(length time.Duration) (rounds int) {
	for began, x := time.Now(), uint64(1); time.Since(began) < length; rounds++ {
		for range 10_000 {
			x = x*6364136223846793005 + 1442695040888963407
			table[x>>48] += x
		}
	}
	return rounds
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}

func main() {
	runtime.LockOSThread()
	work(warmUp)
	began, cpu := time.Now(), threadTime()
	rounds := work(measured)
	fmt.Println(rounds, time.Since(began).Seconds(), (threadTime() - cpu).Seconds())
}
