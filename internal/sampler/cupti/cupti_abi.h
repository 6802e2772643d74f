// The part of CUPTI's interface that the library uses. It is the same from CUDA 11.8 to 13.2.
// test/cuptisim/headers.c holds it to NVIDIA's headers.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { KIND_COPY = 1, KIND_SET = 2, KIND_KERNEL = 10, KIND_PEER_COPY = 22 };
enum { RESULT_NO_MORE_RECORDS = 12, RESULT_INCOMPLETE_RECORD = 21, RESULT_HAS_SUBSCRIBER = 39 };
enum { FLUSH_FORCED = 1 };
// What cuptiGetVersion gives for CUDA 11.8, 12.9, 13.0 and 13.2.
enum { VERSION_FIRST = 18, VERSION_LAST_12 = 28, VERSION_FIRST_13 = 130000, VERSION_LAST = 130299 };

// The start of a kernel's record.
struct kernel_record {
  uint32_t kind;
  uint8_t unused_1[12];
  uint64_t start, end;
  uint8_t unused_2[8];
  uint32_t device;
  uint8_t unused_3[60];
  const char *name;
};

// The start of a copy's or a memset's record.
struct copy_record {
  uint32_t kind;
  uint8_t direction;
  uint8_t unused[11];
  uint64_t start, end;
  uint32_t device;
};

typedef void request_callback(uint8_t **buffer, size_t *size, size_t *max_records);
typedef void complete_callback(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);
typedef void event_callback(void *data, uint32_t domain, uint32_t id, const void *details);

#define CUPTI_FUNCTIONS(F)                                                 \
  F(cuptiGetVersion, uint32_t *)                                           \
  F(cuptiGetTimestamp, uint64_t *)                                         \
  F(cuptiSubscribe, void **, event_callback *, void *)                     \
  F(cuptiUnsubscribe, void *)                                              \
  F(cuptiActivityRegisterCallbacks, request_callback *, complete_callback *) \
  F(cuptiActivityEnable, uint32_t)                                         \
  F(cuptiActivityDisable, uint32_t)                                        \
  F(cuptiActivityFlushAll, uint32_t)                                       \
  F(cuptiActivityGetNextRecord, uint8_t *, size_t, void **)                \
  F(cuptiActivityGetNumDroppedRecords, void *, uint32_t, size_t *)
