/* The benchmark in the node's test images. Its arguments are steps, which it takes in order:
   burn SECONDS | hold MIB | sleep SECONDS | lines COUNT PER_SECOND | random FILE KIB | text FILE KIB | json FILE | exit CODE */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double seconds_of(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static FILE *create(const char *path) {
  FILE *file = fopen(path, "w");
  if (!file) perror(path), exit(1);
  return file;
}

/* It prints the CPU time that it has really had. */
static void burn(double seconds) {
  double end = seconds_of(CLOCK_MONOTONIC) + seconds;
  while (seconds_of(CLOCK_MONOTONIC) < end)
    for (volatile int turn = 0; turn < 999999; turn++);
  printf("cpu %.2f\n", seconds_of(CLOCK_PROCESS_CPUTIME_ID));
}

static void hold(int mebibytes) {
  while (mebibytes--) {
    volatile char *memory = malloc(1 << 20);
    for (int at = 0; at < 1 << 20; at += 4096) memory[at] = 1;
  }
}

/* Numbered lines of 1 KiB. */
static void print_lines(FILE *file, int count, int per_second) {
  double start = seconds_of(CLOCK_MONOTONIC);
  for (int number = 0; number < count; number++) {
    fprintf(file, "%08d %01014d\n", number, 0);
    double early = per_second ? start + (double)number / per_second - seconds_of(CLOCK_MONOTONIC) : 0;
    if (early > 0.01) usleep(early * 1e6);
  }
}

static void write_random(FILE *file, long kibibytes) {
  for (long count = kibibytes * 1024; count--;) putc_unlocked(random() >> 8, file);
}

int main(int count, char **words) {
  setvbuf(stdout, 0, _IOLBF, 0);
  for (int at = 1; at < count; at += 2) {
    char *step = words[at], *value = words[at + 1];
    if (!strcmp(step, "burn")) burn(atof(value));
    if (!strcmp(step, "hold")) hold(atoi(value));
    if (!strcmp(step, "sleep")) puts("sleeping"), sleep(atoi(value));
    if (!strcmp(step, "lines")) print_lines(stdout, atoi(value), atoi(words[++at + 1]));
    if (!strcmp(step, "random")) write_random(create(value), atol(words[++at + 1]));
    if (!strcmp(step, "text")) print_lines(create(value), atoi(words[++at + 1]), 0);
    if (!strcmp(step, "json")) fputs("{\"speed\": 42}", create(value));
    fflush(0);
    if (!strcmp(step, "exit")) return atoi(value);
  }
}
