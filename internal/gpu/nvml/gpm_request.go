package nvml

// #include <stdint.h>
// #include <stdlib.h>
// extern uintptr_t nvmlGpmMetricsGet(uintptr_t request); // in guard.c
import "C"

import (
	"reflect"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// gpmRequest is NVML's nvmlGpmMetricsGet_t, kept in C's memory. go-nvml's call copies its 19 kB three times
// and has cgo search it for pointers, which costs more than all of a card's other sensors.
type gpmRequest struct {
	version, count uint32
	first, second  uintptr
	metrics        [len(nvml.GpmMetricsGetType{}.Metrics)]nvml.GpmMetric
}

func newGPMRequest() *gpmRequest {
	return (*gpmRequest)(C.calloc(1, C.size_t(unsafe.Sizeof(gpmRequest{}))))
}

func (r *gpmRequest) free() { C.free(unsafe.Pointer(r)) }

// compute fills in the first count metrics, for the time between two samples.
func (r *gpmRequest) compute(count int, first, second nvml.GpmSample) nvml.Return {
	r.version = nvml.GPM_METRICS_GET_VERSION
	r.count = uint32(count)
	r.first = handleOf(first)
	r.second = handleOf(second)
	return nvml.Return(int32(C.nvmlGpmMetricsGet(C.uintptr_t(uintptr(unsafe.Pointer(r))))))
}

func handleOf(sample nvml.GpmSample) uintptr { return reflect.ValueOf(sample).Field(0).Pointer() }
