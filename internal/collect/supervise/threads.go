package supervise

import (
	"runtime"
	"sync"
)

const (
	maxRunningThreads = 2
	// spareThreads is enough for those that run, the network poller, and each goroutine that blocks in a system call.
	spareThreads = maxRunningThreads + 6
)

// reserveThreads starts every thread that the supervisor will need. Go aborts if it cannot start one, and that
// would kill a job that has used up its limit on processes.
func reserveThreads() {
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), maxRunningThreads))
	var started sync.WaitGroup
	started.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread() // Go keeps an idle thread for good
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()
}
