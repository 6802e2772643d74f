// Package cupti traces a job's kernels: it makes the library that the CUDA driver loads into the job,
// and sums what that sends into rows of the kernels stream. docs/trace.md describes it.
package cupti

// An optimizer would move constants out of the library's section, and a stack protector calls libc.

// #cgo CFLAGS: -O0 -U_FORTIFY_SOURCE -fno-stack-protector -fno-lto -Wall -Wextra -Wno-unused-parameter
// #include "inject.h"
import "C"

import (
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	stateDistance = C.STATE_DISTANCE
	nameSlots     = C.NAME_SLOTS
	maxNameBytes  = C.MAX_NAME_BYTES
	maxDevices    = C.MAX_DEVICES

	messageBegin      = C.MESSAGE_BEGIN
	messageDevice     = C.MESSAGE_DEVICE
	messageName       = C.MESSAGE_NAME
	messageKernel     = C.MESSAGE_KERNEL
	messageCopy       = C.MESSAGE_COPY
	messageSet        = C.MESSAGE_SET
	messageIncomplete = C.MESSAGE_INCOMPLETE
	messageEnd        = C.MESSAGE_END
	messageStandDown  = C.MESSAGE_STAND_DOWN
)

// message is inject.h's.
type message struct {
	what, device, number, textBytes uint32
	start, end                      int64
}

func (m *message) bytes() []byte { return (*[C.sizeof_struct_message]byte)(unsafe.Pointer(m))[:] }

var causes = map[uint32]record.Cause{
	C.REASON_NO_CUPTI:       record.CauseTraceNoCUPTI,
	C.REASON_UNKNOWN_CUPTI:  record.CauseTraceUnknownCUPTI,
	C.REASON_OTHER_PROFILER: record.CauseTraceOtherProfiler,
	C.REASON_BUFFER_FULL:    record.CauseTraceBufferFull,
	C.REASON_FAILED:         record.CauseTraceFailed,
}

// image is the library, before it is linked.
type image struct {
	code           []byte
	address, entry uint64 // of the code and its entry point, in this program
	state          []byte
	imports        []string
	importsOffset  uint64 // in the state
}

func newImage(schedule config.Trace, socket string) image {
	native := C.gw_trace_image()
	settings := C.struct_settings{window_ns: C.int64_t(schedule.Window), period_ns: C.int64_t(schedule.Period)}
	setList(settings.socket_path[:], socket)
	setList(settings.cupti_libraries[:], cuptiLibraries()...)
	setList(settings.cupti_functions[:], strings.Fields(C.GoString(native.cupti_functions))...)
	setList(settings.driver_library[:], "libcuda.so.1")
	setList(settings.get_device[:], "cuDeviceGet")
	setList(settings.get_uuid[:], "cuDeviceGetUuid")
	setList(settings.rank_variables[:], "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK")
	setList(settings.profiler_variables[:], profilerVariables...)
	state := make([]byte, native.state_bytes)
	copy(state, unsafe.Slice((*byte)(unsafe.Pointer(&settings)), unsafe.Sizeof(settings)))

	address := func(pointer *C.char) uint64 { return uint64(uintptr(unsafe.Pointer(pointer))) }
	return image{
		code:    C.GoBytes(unsafe.Pointer(native.start), C.int(address(native.end)-address(native.start))),
		address: address(native.start), entry: address(native.entry), state: state,
		imports: strings.Fields(C.GoString(native.imports)), importsOffset: uint64(native.imports_offset),
	}
}

// setList leaves out what does not fit.
func setList(field []C.char, items ...string) {
	room := unsafe.Slice((*byte)(unsafe.Pointer(&field[0])), len(field))
	for _, item := range items {
		if len(item)+2 <= len(room) {
			room = room[copy(room, item)+1:]
		}
	}
}

// cuptiLibraries names unknown versions too, so that a job that has one gets no second CUPTI.
func cuptiLibraries() (names []string) {
	for version := range strings.FieldsSeq("13 12 11.8 14 15 11.7 11.6 11.5 11.4 11.3 11.2 11.1 11.0") {
		names = append(names, "libcupti.so."+version)
	}
	names = append(names, "libcupti.so")
	for _, toolkit := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda"} {
		if filepath.IsAbs(toolkit) {
			names = append(names, toolkit+"/extras/CUPTI/lib64/libcupti.so", toolkit+"/lib64/libcupti.so")
		}
	}
	return names
}
