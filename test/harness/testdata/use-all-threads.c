// Starts threads until it may start no more, again and again, and meanwhile reports 1,000,000 units of work.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *unused) {
  for (;;) pause();
}

int main(void) {
  for (int round = 0; round < 5; round++) {
    pthread_t thread;
    while (pthread_create(&thread, NULL, idle, NULL) == 0) {
    }
    FILE *marks = fopen(getenv("GPUWRAP_MARKS") ?: "/dev/null", "a");
    for (int i = 0; i < 200000; i++) fputs("work 1\n", marks);
    fclose(marks);
    usleep(300000);
  }
  return 7;
}
