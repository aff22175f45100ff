/* wander CALLS SPINS: two threads walk a seeded call graph, so that nearly every call is in a new context. */
#include <pthread.h>
#include <stdlib.h>

#define UNTRACED static inline __attribute__((always_inline, no_instrument_function))

enum { FUNCTIONS = 512, CALLEES = 8, USUAL_DEPTH = 24 };

struct walk {
    unsigned long state;
    long calls_left, spins;
};

static void (*const steps[FUNCTIONS])(struct walk *, int);

UNTRACED unsigned draw(struct walk *walk, unsigned bound)
{
    walk->state = walk->state * 6364136223846793005 + 1442695040888963407;
    return (walk->state >> 33) % bound;
}

UNTRACED void visit(struct walk *walk, int depth, unsigned number)
{
    for (volatile long i = 0; i < walk->spins; i++)
        continue;
    while (walk->calls_left > 0 && draw(walk, 16) < (depth < USUAL_DEPTH ? 9 : 6)) {
        walk->calls_left--;
        steps[(number * 31 + draw(walk, CALLEES) * 127) % FUNCTIONS](walk, depth + 1);
    }
}

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
                         EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define ALL(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03) \
               SIXTY_FOUR(X, 04) SIXTY_FOUR(X, 05) SIXTY_FOUR(X, 06) SIXTY_FOUR(X, 07)
#define DEFINE(n) static void step_##n(struct walk *walk, int depth) { visit(walk, depth, n); }
#define LIST(n) step_##n,
ALL(DEFINE)
static void (*const steps[FUNCTIONS])(struct walk *, int) = {ALL(LIST)};
/* clang-format on */

static void *wander(void *context)
{
    struct walk walk = *(struct walk *)context;
    while (walk.calls_left-- > 0)
        steps[draw(&walk, FUNCTIONS)](&walk, 0);
    return nullptr;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct walk walks[] = {{1, atol(argv[1]) / 2, atol(argv[2])}, {2, atol(argv[1]) / 2, atol(argv[2])}};
    pthread_t other;
    pthread_create(&other, nullptr, wander, &walks[1]);
    wander(&walks[0]);
    return pthread_join(other, nullptr);
}
