// Throws through a recursion with destructors, to be caught and rethrown in the middle of it.
#define APART extern "C" __attribute__((noipa))

static volatile int sink;

APART void clean_up()
{
    sink = 1;
}

APART void caught()
{
    sink = 2;
}

APART void after()
{
    sink = 3;
}

struct Guard {
    ~Guard()
    {
        clean_up();
    }
};

APART void recurse(int level)
{
    if (level == 5)
        throw level;
    if (level == 4) {
        Guard guard;
        recurse(level + 1);
    } else if (level == 1) {
        try {
            recurse(level + 1);
        } catch (int) {
            caught();
            throw;
        }
    } else {
        recurse(level + 1);
    }
    sink = 4;
}

int main()
{
    for (int i = 0; i < 5; i++) {
        try {
            recurse(0);
        } catch (int) {
            after();
        }
    }
}
