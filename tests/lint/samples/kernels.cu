// A comment may say asm("not code" : "=r"(x)); and so may a string.
const char *note = "asm(\"not code\");";
constexpr int million = 1'000'000, quote = '"';

__device__ unsigned lane() {
  unsigned id;
  asm("mov.u32 %0, %%laneid;" : "=r"(id));
  return id;
}

__device__ int load_if(const int *address, int wanted) {
  int value = 0;
  asm volatile("{\n\t"
               ".reg .pred p;\n\t"  // The guard (see below)
               "setp.ne.b32 p, %2, 0;\n\t"
               "@p ld.global.s32 %0, [%1];\n\t"
               "}"
               : "=r"(value)
               : "l"(address), "r"(wanted)
               : "memory");
  return value;
}

__device__ int twice_plus(int a, int b) {
  int sum;
  __asm__(R"ptx(
    add.s32 %0, %1, %1;
    add.s32 %0, %0, %2;
  )ptx" : "=r"(sum) : "r"(a)
          "r"(static_cast<int>(b)),
          "r"(a + b));
  return sum;
}

#define ARRIVE(id) \
  asm volatile("bar.arrive %0, %1;" \
               :: "r"(id), "n"(33) : "memory")

#define STORE(space, p, x) asm volatile("st." #space ".u32 [%0], %1;" :: "l"(p), "r"(x))

void relax() { asm volatile("pause"); }
int renamed(int) asm("another_name");
