package recorder

import (
	"runtime/debug"
	"time"
)

// startUp is how long a recorder leaves its heap alone, so that a very short job pays for no collection.
const startUp = time.Second

// tightenHeap keeps the heap near what is in use. By default it grows to 4 MB before the first collection.
func tightenHeap() {
	debug.SetGCPercent(30)
	debug.FreeOSMemory()
}
