// Compiles only if cupti_abi.h agrees with NVIDIA's headers. Prints the API version, then the sizes of their records.
// KERNEL, COPY, PEER_COPY and SET name the newest type of each record.
#include <cupti.h>
#include <stdio.h>

#include "cupti_abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define FIELD(ours, field, theirs, name)                       \
  SAME(offsetof(struct ours, field), offsetof(theirs, name)); \
  SAME(sizeof((struct ours *)0)->field, sizeof((theirs *)0)->name)
#define RECORD(ours, theirs)          \
  FIELD(ours, kind, theirs, kind);   \
  FIELD(ours, start, theirs, start); \
  FIELD(ours, end, theirs, end);     \
  FIELD(ours, device, theirs, deviceId)

RECORD(kernel_record, KERNEL);
RECORD(copy_record, COPY);
RECORD(copy_record, PEER_COPY);
RECORD(copy_record, SET);
FIELD(kernel_record, name, KERNEL, name);
FIELD(copy_record, direction, COPY, copyKind);
FIELD(copy_record, direction, PEER_COPY, copyKind);

SAME(KIND_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME(KIND_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME(KIND_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME(KIND_SET, CUPTI_ACTIVITY_KIND_MEMSET);
SAME(RESULT_NO_MORE_RECORDS, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME(RESULT_INCOMPLETE_RECORD, CUPTI_ERROR_INVALID_KIND);
SAME(RESULT_HAS_SUBSCRIBER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME(1, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
SAME(2, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH);
SAME(8, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD);
SAME(10, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);

// cupti_abi.h has these signatures, with 32-bit integers for the enums and void * for the handles.
#define TYPE(value, type) _Static_assert(__builtin_types_compatible_p(__typeof__(value), type), #value)
SAME(4, sizeof(CUptiResult));
SAME(4, sizeof(CUpti_ActivityKind));
TYPE(cuptiGetVersion, CUptiResult(uint32_t *));
TYPE(cuptiGetTimestamp, CUptiResult(uint64_t *));
TYPE(cuptiSubscribe, CUptiResult(CUpti_SubscriberHandle *, CUpti_CallbackFunc, void *));
TYPE(cuptiUnsubscribe, CUptiResult(CUpti_SubscriberHandle));
TYPE(cuptiActivityRegisterCallbacks,
     CUptiResult(request_callback *, void (*)(CUcontext, uint32_t, uint8_t *, size_t, size_t)));
TYPE(cuptiActivityEnable, CUptiResult(CUpti_ActivityKind));
TYPE(cuptiActivityDisable, CUptiResult(CUpti_ActivityKind));
TYPE(cuptiActivityFlushAll, CUptiResult(uint32_t));
TYPE(cuptiActivityGetNextRecord, CUptiResult(uint8_t *, size_t, CUpti_Activity **));
TYPE(cuptiActivityGetNumDroppedRecords, CUptiResult(CUcontext, uint32_t, size_t *));
TYPE(cuDeviceGet, CUresult(int *, int));
TYPE(cuDeviceGetUuid, CUresult(CUuuid *, int));
SAME(16, sizeof(CUuuid));

int main(void) {
  printf("%d\n%zu %zu %zu %zu\n", CUPTI_API_VERSION, sizeof(KERNEL), sizeof(COPY), sizeof(PEER_COPY), sizeof(SET));
}
