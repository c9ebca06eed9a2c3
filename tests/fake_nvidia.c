/* A fake NVIDIA driver, for machines without a GPU. The real cuda-bindings and pynvml load it as
 * libcuda.so.1 and libnvidia-ml.so.1. It is compiled against NVIDIA's headers, so the compiler
 * checks its signatures.
 *
 * Copies move real bytes, but only once they are waited for. Events follow a virtual clock, and
 * pageable copies sleep. FAKE_* variables set the scene. Misuse aborts the process, and what was
 * never freed is printed at exit. */
#include <cuda.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <signal.h>
#include <unistd.h>

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "FAKE: misuse in %s: %s\n", __func__, #condition), abort()
#define MOST 32768

static double setting(const char *name, double otherwise) {
  return getenv(name) ? atof(getenv(name)) : otherwise;
}
static int gpus(void) { return setting("FAKE_GPUS", 1); }

/* ---- CUDA ---- */

struct CUevent_st { double at; int recorded, done; };
typedef struct { char *start; size_t size; int is_pinned; } Block;
typedef struct { void *to; const void *from; size_t size; double seconds; CUevent event; } Work;

static Block blocks[64];
static Work queue[MOST];
static int queued, initialized, pushed, live, copies, nvml_users;
static double clock_s;

#define NEEDS_CONTEXT if (!pushed) return CUDA_ERROR_INVALID_CONTEXT

static Block *block_of(const void *start, size_t size) {
  for (Block *b = blocks; b < blocks + 64; b++)
    if (b->start && (char *)start >= b->start && (char *)start + size <= b->start + b->size) return b;
  return NULL;
}

static void drain(void) {
  double began_s = clock_s;
  for (Work *w = queue; w < queue + queued; w++) {
    int repeats = w > queue && w[-1].to == w->to && w[-1].from == w->from && w[-1].size == w->size;
    if (w->size && !repeats) memcpy(w->to, w->from, w->size);
    if (w->size && setting("FAKE_CORRUPT", 0)) ((char *)w->to)[w->size - 1] = 1;
    clock_s += w->seconds;
    if (w->event) w->event->at = clock_s, w->event->done = 1;
  }
  queued = 0;
  if (setting("FAKE_REAL_TIME", 0)) usleep((clock_s - began_s) * 1e6);
}

static CUresult enqueue(Work work) {
  if (queued == MOST) drain();
  queue[queued++] = work;
  return CUDA_SUCCESS;
}

static CUresult copy(void *to, const void *from, size_t size, int to_device) {
  NEEDS_CONTEXT;
  Block *device = block_of(to_device ? to : from, size), *host = block_of(to_device ? from : to, size);
  REQUIRE(device && !device->is_pinned && (!host || host->is_pinned));
  if (++copies == setting("FAKE_FAIL_AT_COPY", 0)) return CUDA_ERROR_ECC_UNCORRECTABLE;
  if (copies == setting("FAKE_INTERRUPT_AT_COPY", 0)) kill(getpid(), SIGINT);
  double rate = !host ? setting("FAKE_PAGEABLE", 2) : setting("FAKE_PINNED", to_device ? 12.04 : 12.68);
  double seconds = size / rate / 1e9;
  if (!host) usleep(seconds * 1e6), seconds = 0;
  if (!to_device && setting("FAKE_LOSE_COPIES", 0)) size = 0;
  return enqueue((Work){to, from, size, seconds, NULL});
}

static CUresult allocate(void **start, size_t size, int is_pinned) {
  NEEDS_CONTEXT;
  if (!size) return CUDA_ERROR_INVALID_VALUE;
  double most = is_pinned ? setting("FAKE_MOST_PINNED", 1e12) : setting("FAKE_FREE", 200e6);
  if (size > most) return CUDA_ERROR_OUT_OF_MEMORY;
  Block *b = blocks;
  while (b->start) b++;
  *b = (Block){*start = malloc(size), size, is_pinned};
  return live++, CUDA_SUCCESS;
}

static CUresult release(void *start, int is_pinned) {
  Block *b = block_of(start, 1);
  REQUIRE(pushed && !queued && b && b->start == start && b->is_pinned == is_pinned);
  free(start);
  b->start = NULL;
  return live--, CUDA_SUCCESS;
}

#define NEEDS_DEVICE \
  if (!initialized) return CUDA_ERROR_NOT_INITIALIZED; \
  if (d < 0 || d >= gpus()) return CUDA_ERROR_INVALID_DEVICE

CUresult cuInit(unsigned flags) {
  REQUIRE(flags == 0);
  return (initialized = gpus()) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDeviceGetCount(int *count) { REQUIRE(initialized); return *count = gpus(), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int d) { NEEDS_DEVICE; return *device = d, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int length, CUdevice d) {
  NEEDS_DEVICE;
  return snprintf(name, length, "Fake [b]card %d", d), CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice d) {
  NEEDS_DEVICE;
  return memset(uuid, 0xa0 + d, 16), uuid->bytes[5] = 0, CUDA_SUCCESS;
}
CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice d) {
  NEEDS_DEVICE;
  return snprintf(id, length, "00FA:%02X:00.0", d), CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice d) {
  NEEDS_DEVICE;
  REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED);
  return *value = setting("FAKE_INTEGRATED", 0), CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice d) {
  NEEDS_DEVICE;
  if (d == setting("FAKE_EXCLUSIVE", -1)) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  return *context = (CUcontext)blocks, live++, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice d) { NEEDS_DEVICE; return live--, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext c) { REQUIRE(c == (CUcontext)blocks); return pushed++, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *c) { NEEDS_CONTEXT; return *c = NULL, pushed--, CUDA_SUCCESS; }
CUresult cuMemGetInfo(size_t *available, size_t *total) {
  NEEDS_CONTEXT;
  return *available = setting("FAKE_FREE", 200e6), *total = 8e9, CUDA_SUCCESS;
}
CUresult cuMemAlloc(CUdeviceptr *p, size_t size) { return allocate((void **)p, size, 0); }
CUresult cuMemFree(CUdeviceptr p) { return release((void *)p, 0); }
CUresult cuMemHostAlloc(void **p, size_t size, unsigned flags) { REQUIRE(!flags); return allocate(p, size, 1); }
CUresult cuMemFreeHost(void *p) { return release(p, 1); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream s) {
  REQUIRE(s == (CUstream)queue);
  return copy((void *)to, from, size, 1);
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream s) {
  REQUIRE(s == (CUstream)queue);
  return copy(to, (void *)from, size, 0);
}
CUresult cuStreamCreate(CUstream *s, unsigned flags) {
  NEEDS_CONTEXT;
  REQUIRE(flags <= CU_STREAM_NON_BLOCKING);
  return *s = (CUstream)queue, live++, CUDA_SUCCESS;
}
CUresult cuStreamSynchronize(CUstream s) { REQUIRE(s == (CUstream)queue); return drain(), CUDA_SUCCESS; }
CUresult cuStreamDestroy(CUstream s) { REQUIRE(pushed && s == (CUstream)queue); return live--, CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent *e, unsigned flags) {
  NEEDS_CONTEXT;
  REQUIRE(!(flags & CU_EVENT_DISABLE_TIMING));
  return *e = calloc(1, sizeof **e), live++, CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent e, CUstream s) {
  REQUIRE(s == (CUstream)queue);
  return e->recorded = 1, e->done = 0, enqueue((Work){.event = e});
}
CUresult cuEventSynchronize(CUevent e) { REQUIRE(e->recorded); return drain(), CUDA_SUCCESS; }
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
  if (!start->recorded || !end->recorded) return CUDA_ERROR_INVALID_HANDLE;
  if (!start->done || !end->done) return CUDA_ERROR_NOT_READY;
  return *ms = (end->at - start->at) * 1000, CUDA_SUCCESS;
}
CUresult cuEventDestroy(CUevent e) { REQUIRE(pushed && !queued); return free(e), live--, CUDA_SUCCESS; }

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
  *function = NULL;
  if (version > setting("FAKE_CUDA_VERSION", 99000)) return CUDA_ERROR_INVALID_VALUE;
#define OFFER(f) if (!strcmp(name, #f)) *function = f;
  OFFER(cuInit) OFFER(cuDeviceGetCount) OFFER(cuDeviceGet) OFFER(cuDeviceGetName)
  OFFER(cuDeviceGetPCIBusId) OFFER(cuDeviceGetAttribute) OFFER(cuDevicePrimaryCtxRetain)
  OFFER(cuDevicePrimaryCtxRelease) OFFER(cuCtxPushCurrent) OFFER(cuCtxPopCurrent)
  OFFER(cuMemGetInfo) OFFER(cuMemAlloc) OFFER(cuMemFree) OFFER(cuMemHostAlloc) OFFER(cuMemFreeHost)
  OFFER(cuMemcpyHtoDAsync) OFFER(cuMemcpyDtoHAsync) OFFER(cuStreamCreate) OFFER(cuStreamSynchronize)
  OFFER(cuStreamDestroy) OFFER(cuEventCreate) OFFER(cuEventRecord) OFFER(cuEventSynchronize)
  OFFER(cuEventElapsedTime) OFFER(cuEventDestroy) OFFER(cuGetProcAddress)
  if (!strcmp(name, "cuDeviceGetUuid")) *function = cuDeviceGetUuid_v2;
  return CUDA_SUCCESS;
}

__attribute__((destructor)) static void report_leaks(void) {
  if (live || pushed || nvml_users) fprintf(stderr, "FAKE: leaked %d %d %d\n", live, pushed, nvml_users);
}

/* ---- NVML. It numbers the GPUs the other way round. Only CUDA's GPU 0 follows FAKE_*. ---- */

#define HANDLE(cuda_index) ((nvmlDevice_t)(long)((cuda_index) + 1))
#define OF_GPU(name, otherwise) (d == HANDLE(0) ? setting(name, otherwise) : (otherwise))
#define NEEDS_NVML if (!nvml_users) return NVML_ERROR_UNINITIALIZED
#define ANSWER(target, value) \
  NEEDS_NVML; \
  REQUIRE(d >= HANDLE(0) && d < HANDLE(gpus())); \
  return (value) < 0 ? NVML_ERROR_NOT_SUPPORTED : (target = (value), NVML_SUCCESS)

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
  if (setting("FAKE_NO_NVML", 0)) return NVML_ERROR_DRIVER_NOT_LOADED;
  return nvml_users++, NVML_SUCCESS;
}
nvmlReturn_t nvmlShutdown(void) { NEEDS_NVML; return nvml_users--, NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount(unsigned *count) { NEEDS_NVML; return *count = gpus(), NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *d) {
  NEEDS_NVML;
  return *d = HANDLE(gpus() - 1 - index), NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char *id, nvmlDevice_t *d) {
  NEEDS_NVML;
  int bus, end = 0;
  REQUIRE(sscanf(id, "00FA:%x:00.0%n", &bus, &end) == 1 && !id[end]);
  return *d = HANDLE(bus), NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t d, char *name, unsigned length) {
  return snprintf(name, length, "Fake [b]card %ld", (long)d - 1), NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t d, unsigned *n) {
  ANSWER(*n, queued ? OF_GPU("FAKE_GEN", 3) : 1);
}
nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t d, unsigned *n) { ANSWER(*n, OF_GPU("FAKE_SLOT_GEN", 3)); }
nvmlReturn_t nvmlDeviceGetGpuMaxPcieLinkGeneration(nvmlDevice_t d, unsigned *n) { ANSWER(*n, OF_GPU("FAKE_CARD_GEN", 3)); }
nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t d, unsigned *n) { ANSWER(*n, OF_GPU("FAKE_WIDTH", 16)); }
nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t d, unsigned *n) { ANSWER(*n, 16); }
nvmlReturn_t nvmlDeviceGetC2cModeInfoV(nvmlDevice_t d, nvmlC2cModeInfo_v1_t *mode) {
  ANSWER(mode->isC2cEnabled, OF_GPU("FAKE_C2C", -1));
}
nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t d, unsigned words, unsigned long *cpus) {
  ANSWER(cpus[0], OF_GPU("FAKE_CPU_MASK", -1));
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t d, nvmlUtilization_t *rates) {
  static int readings;
  int stalls = OF_GPU("FAKE_STALLS", 0) && readings++ % 3 == 1;
  ANSWER(rates->gpu, stalls ? 0 : OF_GPU("FAKE_UTILIZATION", 0));
}
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t d, nvmlMemory_v2_t *memory) {
  REQUIRE(memory->version == nvmlMemory_v2);
  memory->total = 8e9;
  ANSWER(memory->used, OF_GPU("FAKE_USED", 0));
}
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t d, unsigned *count, nvmlProcessInfo_t *infos) {
  NEEDS_NVML;
  unsigned room = *count, found = 0, pids[2];
  if (OF_GPU("FAKE_PID", 0)) pids[found++] = OF_GPU("FAKE_PID", 0);
  if (pushed) pids[found++] = 4000000; /* this process, under the host's id, as in a container */
  if ((*count = found) > room) return NVML_ERROR_INSUFFICIENT_SIZE;
  while (found--) infos[found] = (nvmlProcessInfo_t){.pid = pids[found]};
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t d, unsigned *count, nvmlProcessInfo_t *infos) {
  NEEDS_NVML;
  unsigned room = *count, pid = OF_GPU("FAKE_DESKTOP_PID", 0);
  if ((*count = pid != 0) > room) return NVML_ERROR_INSUFFICIENT_SIZE;
  if (pid) infos[0] = (nvmlProcessInfo_t){.pid = pid};
  return NVML_SUCCESS;
}
