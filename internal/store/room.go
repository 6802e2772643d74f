package store

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage, roomBlock, leastRoom = 2 << 20, 32 << 20, 32 << 10

// Room hands out memory in huge pages, where the kernel has them. Small ones take longer to fault in than a
// large index takes to read. A nil Room gives ordinary memory.
type Room struct {
	mutex sync.Mutex
	spare []byte
}

func (r *Room) take(size int) []byte {
	if r == nil || size < leastRoom {
		return make([]byte, size)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.spare) < size {
		block := make([]byte, max(size, roomBlock)+hugePage)
		r.spare = block[-uintptr(unsafe.Pointer(&block[0]))%hugePage:]
		_ = unix.Madvise(r.spare, unix.MADV_HUGEPAGE)
	}
	taken := r.spare[:size:size]
	r.spare = r.spare[size:]
	return taken
}
