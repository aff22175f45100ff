#include <stdio.h>

int main(int argc, char **argv)
{
    printf("%d %p %p\n", argc, (void *)argv, (void *)stdout);
    return 0;
}
