/* Once it is stripped, two functions with no name follow a small exported one. */
volatile int sink;

static void first_hidden(void), second_hidden(void);

void exported(void)
{
    first_hidden();
    second_hidden();
}

static void first_hidden(void)
{
    for (int i = 0; i < 10; i++)
        sink += i;
}

static void second_hidden(void)
{
    sink = 0;
}
