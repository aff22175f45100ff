/* A small program to profile: it makes up a text, counts its words and ranks them. Each step has a hot spot. */
#include <sonde.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { TEXT_SIZE = 12 << 20, BUCKETS = 512, VOCABULARY = 30000, LONGEST_WORD = 12 };

struct word {
    struct word *next;
    unsigned long count;
    char text[LONGEST_WORD];
};

static struct word *buckets[BUCKETS], words[VOCABULARY];
static size_t word_count;
static char text[TEXT_SIZE + LONGEST_WORD];

static uint32_t next_random()
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33);
}

static __attribute__((noinline)) void make_text()
{
    for (size_t size = 0; size < TEXT_SIZE;) {
        unsigned common = next_random() % VOCABULARY + 1;
        size += (size_t)sprintf(text + size, "w%x ", next_random() % common);
    }
}

static uint32_t hash_word(const char *word)
{
    uint32_t hash = 0;
    while (*word)
        hash = hash * 31 + (uint8_t)*word++;
    return hash;
}

/* There are far too few buckets, so the chains are long. */
static __attribute__((noinline)) struct word *find_word(const char *spelling)
{
    struct word **bucket = &buckets[hash_word(spelling) % BUCKETS];
    for (struct word *word = *bucket; word; word = word->next)
        if (strcmp(word->text, spelling) == 0)
            return word;
    struct word *word = &words[word_count++];
    snprintf(word->text, sizeof word->text, "%s", spelling);
    word->next = *bucket;
    return *bucket = word;
}

static __attribute__((noinline)) void count_words()
{
    for (char *word = strtok(text, " "); word; word = strtok(nullptr, " "))
        find_word(word)->count++;
}

/* An insertion sort takes time in proportion to the square of the words. */
static __attribute__((noinline)) void rank_words()
{
    for (size_t i = 1; i < word_count; i++) {
        struct word moved = words[i];
        size_t place = i;
        for (; place > 0 && words[place - 1].count < moved.count; place--)
            words[place] = words[place - 1];
        words[place] = moved;
    }
}

int main()
{
    make_text();
    sonde_mark("counting");
    count_words();
    sonde_mark("ranking");
    rank_words();
    printf("%zu distinct words; '%s' is the commonest, at %lu\n", word_count, words[0].text, words[0].count);
    return 0;
}
