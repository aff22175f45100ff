/* Stands in for every program in the manual, and has the functions that it names. */
static volatile int sum;

#define FUNCTION(name) \
    __attribute__((noinline)) void name(void) \
    { \
        for (int i = 0; i < 100000; i++) \
            sum += i; \
    }

FUNCTION(compress)
FUNCTION(find_word)
FUNCTION(parse)
FUNCTION(scale)

int main(void)
{
    compress();
    find_word();
    parse();
    scale();
    return 0;
}
