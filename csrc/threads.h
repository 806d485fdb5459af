// The few thread primitives that the pool needs, on POSIX and Windows.
#ifndef PRISM_THREADS_H
#define PRISM_THREADS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
#include <windows.h>

typedef HANDLE thread_handle;
typedef struct {
    SRWLOCK lock;
    CONDITION_VARIABLE changed;
} monitor;
#define THREAD_RESULT DWORD WINAPI

static inline bool thread_start(thread_handle *thread, LPTHREAD_START_ROUTINE body, void *arg) {
    *thread = CreateThread(NULL, 0, body, arg, 0, NULL);
    return *thread != NULL;
}

// Processors come in groups of at most 64, and before Windows 11 a thread stays in the group of its process.
// This deals a pool's threads among the groups, starting from the caller's. If it fails they only run slower.
static inline void thread_spread(thread_handle thread, int64_t index) {
    const WORD groups = GetActiveProcessorGroupCount();
    GROUP_AFFINITY own;
    if (groups < 2 || !GetThreadGroupAffinity(GetCurrentThread(), &own)) return;
    const WORD group = (WORD)((own.Group + index) % groups);
    const DWORD processors = GetActiveProcessorCount(group);
    if (processors == 0) return;
    GROUP_AFFINITY affinity = {.Mask = ~(KAFFINITY)0 >> (8 * sizeof(KAFFINITY) - processors), .Group = group};
    SetThreadGroupAffinity(thread, &affinity, NULL);
}

static inline void thread_join(thread_handle thread) {
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}
static inline void thread_yield(void) { SwitchToThread(); }
static inline void monitor_init(monitor *m) { *m = (monitor){SRWLOCK_INIT, CONDITION_VARIABLE_INIT}; }
static inline void monitor_destroy(monitor *m) { (void)m; }
static inline void monitor_enter(monitor *m) { AcquireSRWLockExclusive(&m->lock); }
static inline void monitor_leave(monitor *m) { ReleaseSRWLockExclusive(&m->lock); }
static inline void monitor_wait(monitor *m) { SleepConditionVariableSRW(&m->changed, &m->lock, INFINITE, 0); }
static inline void monitor_wake_all(monitor *m) { WakeAllConditionVariable(&m->changed); }

#else
#include <pthread.h>
#include <sched.h>

typedef pthread_t thread_handle;
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
} monitor;
#define THREAD_RESULT void *

static inline bool thread_start(thread_handle *thread, void *(*body)(void *), void *arg) {
    return pthread_create(thread, NULL, body, arg) == 0;
}

// The system moves threads to any idle core by itself.
static inline void thread_spread(thread_handle thread, int64_t index) {
    (void)thread;
    (void)index;
}

static inline void thread_join(thread_handle thread) { pthread_join(thread, NULL); }
static inline void thread_yield(void) { sched_yield(); }
static inline void monitor_init(monitor *m) {
    pthread_mutex_init(&m->lock, NULL);
    pthread_cond_init(&m->changed, NULL);
}
static inline void monitor_destroy(monitor *m) {
    pthread_mutex_destroy(&m->lock);
    pthread_cond_destroy(&m->changed);
}
static inline void monitor_enter(monitor *m) { pthread_mutex_lock(&m->lock); }
static inline void monitor_leave(monitor *m) { pthread_mutex_unlock(&m->lock); }
static inline void monitor_wait(monitor *m) { pthread_cond_wait(&m->changed, &m->lock); }
static inline void monitor_wake_all(monitor *m) { pthread_cond_broadcast(&m->changed); }
#endif

static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
